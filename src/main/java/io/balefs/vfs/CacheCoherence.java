package io.balefs.vfs;

import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.freshness.EarlyOpens;
import io.balefs.vfs.freshness.GroupChecks;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.PackLayer;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * What a writable mount asks its {@code Vfs} and tells it, so that the cache never hides what that mount has done.
 * Changes go to the {@link ChangeLog}, which later mounts of the source read too. Any thread may call.
 */
public final class CacheCoherence {
    private final MetadataCache metadata;
    private final MetadataIndex index;
    private final PackGenerations packs;
    private final ChangeLog changes;
    private final Revalidator revalidator;
    private final EarlyOpens earlyOpens;
    private final GroupChecks groupChecks;
    private final Clock clock;

    /** Receives names. */
    public interface Names {
        void accept(Name name) throws IOException;
    }

    CacheCoherence(
            MetadataCache metadata,
            MetadataIndex index,
            PackGenerations packs,
            ChangeLog changes,
            Revalidator revalidator,
            EarlyOpens earlyOpens,
            GroupChecks groupChecks,
            Clock clock) {
        this.metadata = metadata;
        this.index = index;
        this.packs = packs;
        this.changes = changes;
        this.revalidator = revalidator;
        this.earlyOpens = earlyOpens;
        this.groupChecks = groupChecks;
        this.clock = clock;
    }

    /**
     * Call this method before a file is changed in place.
     *
     * @param served whether a version of the file has come from the cache
     */
    public void beginEdit(Attributes file, boolean served) throws IOException {
        // No cache trusts a version that has not settled, so the files that a job creates take no room in the log.
        if (served || changes.hasEdit(file) || clock.epochMillis() >= file.settlesAtEpochMillis()) {
            metadata.makeRoomInChangeLog();
            changes.putEdit(file.visibleInode(), ChangeLog.UNDER_WAY);
        }
    }

    /** Whether {@link #endEdit} has anything to do. */
    public boolean isEdited(Attributes file) {
        return changes.hasEdit(file);
    }

    /** Records that an edit has left a file with these attributes, so that this version may be cached again. */
    public void endEdit(Attributes result) throws IOException {
        if (changes.hasEdit(result)) {
            changes.putEdit(result.visibleInode(), result.ctimeNanos());
        }
    }

    /** Whether the file has been changed in place since it had this version, or is being changed. */
    public boolean isOutdated(Attributes version) {
        return changes.outdates(version);
    }

    /**
     * Says that a directory or its entries may have changed. This asks the source nothing, however large the directory.
     */
    @MayRestart
    public void invalidateDirectory(SourcePath path) throws IOException {
        // NFS keeps a file that is removed while it is open under a hidden name, which would make rmdir fail.
        earlyOpens.closeWaiting();
        long changeLogKey = ChangeLog.ROOT;
        for (Name name : path.names()) {
            changeLogKey = ChangeLog.directoryKey(changeLogKey, name);
        }
        metadata.makeRoomInChangeLog();
        changes.putChangedDirectory(changeLogKey);
        Directory directory = metadata.root();
        for (Name name : path.names()) {
            directory = metadata.lastKnownDirectory(directory, name);
            if (directory == null) {
                return;
            }
        }
        directory.markChanging(clock);
    }

    /** Tells the other members of the mount's group, if it has one, that this mount has changed what a path leads to. */
    public void announceName(SourcePath path) {
        groupChecks.announce(new Change(Change.Kind.NAME_WRITTEN, path));
    }

    /** As {@link #announceName}, for a change of a file's bytes or attributes. */
    public void announceEdit(SourcePath path) {
        groupChecks.announce(new Change(Change.Kind.EDITED, path));
    }

    /** Asks the source about a name, whatever is known of that name. */
    @MayRestart
    public void recheck(long directoryCacheId, Name name) throws IOException {
        revalidator.check(metadata.directory(directoryCacheId), name, true);
    }

    /** Whether the pack holds the bytes of a file by this name, in whatever version. */
    @MayRestart
    public boolean isPacked(long directoryCacheId, Name name) throws IOException {
        Directory directory = metadata.directory(directoryCacheId);
        MountedPack pack = PackLayer.packFor(packs, directory);
        return pack != null && PackLayer.hasBytesOf(pack, directory, name);
    }

    /** The attributes of the subdirectory that a name last led to, or null. */
    @MayRestart
    public @Nullable Attributes lastSeen(long directoryCacheId, Name name) throws IOException {
        Directory known = metadata.lastKnownDirectory(metadata.directory(directoryCacheId), name);
        return known == null ? null : known.attributes();
    }

    /** The attributes that a directory was last seen with, or null. */
    public @Nullable Attributes lastSeen(long directoryCacheId) {
        try {
            Directory known = CacheIds.isPackId(directoryCacheId) ? null : metadata.findDirectory(directoryCacheId);
            return known == null ? null : known.attributes();
        } catch (IOException e) {
            return null;
        }
    }

    /** Whether {@code --live} covers a directory's listing. */
    @MayRestart
    public boolean isLive(long directoryCacheId) throws IOException {
        return metadata.directory(directoryCacheId).hasLiveListing();
    }

    /** Whether a file has an ACL that only the source can enforce. */
    public static boolean hasOpaqueAcl(Fd file) throws IOException {
        return Acl.isOpaque(file::xattr);
    }

    /**
     * Visits the names of the files in a directory that the cache has learned of from the source and not from the pack.
     */
    public void forEachUnpacked(long directoryCacheId, Names visitor) throws IOException {
        index.forEachDentry(directoryCacheId, (name, dentry) -> {
            if (!dentry.isMiss() && !dentry.directory() && !CacheIds.isPackId(dentry.id())) {
                visitor.accept(name);
            }
        });
    }
}
