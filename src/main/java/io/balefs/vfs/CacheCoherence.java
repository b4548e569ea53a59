package io.balefs.vfs;

import io.balefs.index.ChangeLog;
import io.balefs.pack.PackEntry;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.packs.MountedPack;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** What a writable mount asks the cache and tells it, so that the cache never hides what that mount has done. */
public final class CacheCoherence {
    private final Layers layers;
    private final MetadataCache metadata;
    private final ChangeLog changes;
    private final Revalidator revalidator;
    private final Clock clock;

    CacheCoherence(Layers layers, Revalidator revalidator, Clock clock) {
        this.layers = layers;
        this.metadata = layers.metadata();
        this.changes = layers.changes();
        this.revalidator = revalidator;
        this.clock = clock;
    }

    /** Call it before a file is changed in place. {@code served} says that a version of it has come from the cache. */
    public void beginEdit(Attributes file, boolean served) throws IOException {
        // No cache trusts a version that has not settled, so the files that a job creates take no room.
        if (served || changes.hasEdit(file) || clock.epochMillis() >= file.settlesAtEpochMillis()) {
            layers.makeRoomInLog();
            changes.putEdit(file.visibleInode(), ChangeLog.UNDER_WAY);
        }
    }

    /** Whether {@link #endEdit} has anything to do. */
    public boolean isEdited(Attributes file) {
        return changes.hasEdit(file);
    }

    public void endEdit(Attributes result) throws IOException {
        if (changes.hasEdit(result)) {
            changes.putEdit(result.visibleInode(), result.ctimeNanos());
        }
    }

    public boolean isOutdated(Attributes version) {
        return changes.outdates(version);
    }

    /** Says that a directory or its entries may have changed. It asks the source nothing, whatever is in there. */
    public void invalidateDirectory(SourcePath path) throws IOException {
        // NFS keeps a file that is removed while it is open under a hidden name, which would make rmdir fail.
        layers.earlyOpens().close();
        long subject = ChangeLog.ROOT;
        for (Name name : path.names()) {
            subject = ChangeLog.directoryKey(subject, name);
        }
        layers.makeRoomInLog();
        changes.putChangedDirectory(subject);
        Directory directory = metadata.root();
        for (Name name : path.names()) {
            directory = metadata.lastKnownDirectory(directory, name);
            if (directory == null) {
                return;
            }
        }
        synchronized (directory) {
            // No real version has this ctime, so neither the pack nor a check that is under way can vouch for it.
            Attributes changing = directory
                    .record
                    .attributes()
                    .withCtimeNanos(TimeUnit.MILLISECONDS.toNanos(clock.epochMillis()) + 1);
            metadata.update(
                    directory,
                    directory.record.withVersion(changing, false, layers.index().nextSequence()));
            directory.checkedAtNanos = clock.nanos();
        }
    }

    /** Asks the source about a name, whatever is known of it. */
    public void recheck(long directory, Name name) throws IOException {
        revalidator.check(metadata.directory(directory), name, true);
    }

    /** Whether the pack has a file by this name, in whatever version. */
    public boolean isPacked(long directory, Name name) throws IOException {
        SourcePath path = metadata.directory(directory).path.child(name);
        MountedPack pack = layers.packs().current();
        try {
            PackEntry entry = pack == null ? null : pack.opened().index().find(path);
            return entry != null && entry.kind() == PackEntry.Kind.PACKED;
        } catch (IOException e) {
            return false; // the source is asked instead
        }
    }

    /** The attributes of the directory that a name last led to, or null. */
    public @Nullable Attributes lastSeen(long directory, Name name) throws IOException {
        Directory known = metadata.lastKnownDirectory(metadata.directory(directory), name);
        return known == null ? null : known.record.attributes();
    }

    /** The attributes that a directory was last seen with, or null. */
    public @Nullable Attributes lastSeen(long directory) {
        try {
            Directory known = MountedPack.isPackId(directory) ? null : metadata.findDirectory(directory);
            return known == null ? null : known.record.attributes();
        } catch (IOException e) {
            return null;
        }
    }

    /** Whether {@code --live} covers a directory's listing. */
    public boolean isLive(long directory) throws IOException {
        return metadata.directory(directory).liveListing;
    }

    /** Whether a file has an ACL that only the source can enforce. */
    public static boolean hasOpaqueAcl(Fd file) throws IOException {
        return Acl.isOpaque(file::xattr);
    }

    /** Receives names. */
    public interface Names {
        void accept(Name name) throws IOException;
    }

    /** Visits the names of the files in a directory that the cache has learned of from the source. */
    public void forEachUnpacked(long directory, Names visitor) throws IOException {
        layers.index().forEachDentry(directory, (name, dentry) -> {
            if (dentry.id() != 0 && !dentry.directory() && !MountedPack.isPackId(dentry.id())) {
                visitor.accept(name);
            }
        });
    }
}
