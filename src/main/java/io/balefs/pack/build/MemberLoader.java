package io.balefs.pack.build;

import io.balefs.pack.DataLocation;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.VerifiedContents;
import io.balefs.pack.build.PackProgress.Reason;
import io.balefs.pack.build.PreviousPack.Known;
import io.balefs.source.PosixSource;
import io.balefs.source.Source;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Decides what becomes of a member: it is kept where an earlier run put it, read as one whole version, or left out.
 * Many threads call it at once. It writes nothing; {@code MemberCopier} does that in order.
 */
final class MemberLoader {
    /** The name that an NFS client gives to a file that was deleted while it was open. */
    private static final Pattern NFS_SILLY_RENAME = Pattern.compile("\\.nfs[0-9a-fA-F]{24}");

    private static final ByteBuffer NO_DATA = ByteBuffer.allocate(0);
    private static final ThreadLocal<NativeBuffer> BUFFER =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(PackEntry.MAX_SMALL_BYTES + NativeBuffer.PAGE_BYTES));

    private final PosixSource source;
    private final PackPermissions permissions;
    private final PreviousPack previous;
    private final Omissions omissions;
    private final Clock clock;
    private final long maxFileBytes;
    private final boolean dryRun;
    private final @Nullable BackgroundRun background;

    /**
     * What has been decided about a leaf.
     *
     * @param mustWrite whether the leaf must be written to a shard, because no earlier run has written this version
     * @param data the bytes of a small file that must be written, in an array of exactly their length; otherwise empty
     * @param isLogged whether a resume log of this job has the entry already
     */
    record Loaded(PackEntry entry, boolean mustWrite, ByteBuffer data, boolean isLogged) {
        Loaded(PackEntry entry, boolean mustWrite, ByteBuffer data) {
            this(entry, mustWrite, data, false);
        }

        static Loaded entryOnly(PackEntry entry) {
            return new Loaded(entry, false, NO_DATA);
        }
    }

    /** Limits the file data that is held in memory. */
    interface MemoryLimit {
        /** Waits until this many more bytes may be held. */
        void reserve(long bytes) throws IOException;
    }

    MemberLoader(
            PosixSource source,
            PackPermissions permissions,
            PreviousPack previous,
            Omissions omissions,
            Clock clock,
            long maxFileBytes,
            boolean dryRun,
            @Nullable BackgroundRun background) {
        this.source = source;
        this.permissions = permissions;
        this.previous = previous;
        this.omissions = omissions;
        this.clock = clock;
        this.maxFileBytes = maxFileBytes;
        this.dryRun = dryRun;
        this.background = background;
    }

    /** Whether a directory's tar header must be written. With {@code rewrite}, earlier runs are ignored. */
    boolean mustWrite(Member.Listed directory, boolean rewrite) throws IOException {
        return !directory.path().isRoot()
                && (rewrite || !isUnchanged(previous.find(directory.path()), directory.attributes()));
    }

    /** With {@code rewrite}, nothing that an earlier run packed is kept. */
    Loaded load(Member.Leaf leaf, boolean rewrite, MemoryLimit memory) throws IOException {
        SourcePath path = leaf.path();
        if (path.name().bytes()[0] == '.'
                && NFS_SILLY_RENAME.matcher(path.name().toString()).matches()) {
            return Loaded.entryOnly(PackEntry.nameOnly(leaf.directory(), path.name()));
        }
        if (omissions.isExcluded(path)) {
            return leaveOut(leaf, Reason.EXCLUDED);
        }
        Known known = rewrite ? null : previous.find(path);
        if (known != null && known.isCheckedFor(leaf)) {
            PackEntry entry =
                    keep(leaf, known.entry(), known.entry().attributes()).entry();
            return new Loaded(entry, false, NO_DATA, true);
        }
        try {
            if (background != null && background.hasBecomeRestricted(path.parent())) {
                return leaveOut(leaf, Reason.RESTRICTED);
            }
            Attributes attributes = stat(path, known != null);
            if (attributes.isDirectory() || !Timestamps.awaitSettled(attributes, clock)) {
                return leaveOut(leaf, Reason.CHANGED);
            }
            if (attributes.isSymlink()) {
                Name target = known != null && isUnchanged(known, attributes)
                        ? known.entry().target()
                        : new Name(source.readlink(path));
                return new Loaded(
                        PackEntry.symlink(leaf.directory(), path.name(), attributes, target),
                        !isUnchanged(known, attributes),
                        NO_DATA);
            }
            if (attributes.isRegular() && attributes.size() > maxFileBytes) {
                omissions.leaveBytesOnSource(path);
            } else if (attributes.isRegular()) {
                return loadFile(leaf, attributes, known != null && known.entry().isPacked() ? known : null, memory);
            }
            return Loaded.entryOnly(PackEntry.unpacked(leaf.directory(), path.name(), attributes));
        } catch (ErrnoException e) {
            return leaveOut(leaf, Omissions.reasonFor(e, source, path));
        }
    }

    /** The server is asked unless the file is going to be read, after which its version is checked anyway. */
    private Attributes stat(SourcePath path, boolean isKnown) throws IOException {
        if (background == null) {
            return source.stat(path, isKnown);
        }
        Source.Description current = source.describeCurrent(path);
        if (current == null) {
            throw new ErrnoException(Errno.ENOENT);
        }
        return current.attributes();
    }

    private static boolean isUnchanged(@Nullable Known known, Attributes current) {
        return known != null && known.entry().attributes().sameVersion(current);
    }

    private Loaded loadFile(Member.Leaf leaf, Attributes attributes, @Nullable Known known, MemoryLimit memory)
            throws IOException {
        if (known != null && isUnchanged(known, attributes) && !(known.trust() instanceof Trust.Suspect)) {
            return keep(leaf, known.entry(), attributes);
        }
        boolean small = attributes.size() <= PackEntry.MAX_SMALL_BYTES;
        memory.reserve(small ? attributes.size() : 0);
        byte[] cached =
                small && known == null && background != null ? background.cachedBytes(leaf.path(), attributes) : null;
        // A pack must hold the bytes that a job reads. O_DIRECT takes another path through the filesystem's client,
        // which has been seen to return garbage for the holes of a sparse file.
        try (SourceFile file = cached == null ? source.open(leaf.path()) : source.locate(leaf.path())) {
            PackPermissions.Access access = permissions.access(attributes, file);
            if (access == PackPermissions.Access.RESTRICTED) {
                return leaveOut(leaf, Reason.RESTRICTED);
            }
            boolean hasNoAcl = access == PackPermissions.Access.OPEN_WITHOUT_ACL;
            if (known != null && hasSameBytes(known.entry(), attributes, file)) {
                return keep(leaf, known.entry().withNoAcl(hasNoAcl), attributes);
            }
            PackEntry entry = PackEntry.packed(
                            leaf.directory(), leaf.path().name(), attributes, DataLocation.NOT_WRITTEN)
                    .withNoAcl(hasNoAcl);
            if (!small || dryRun) {
                return new Loaded(entry, true, NO_DATA);
            }
            // Cached bytes are those of the version, but the ACL could be that of a file which has replaced it.
            byte[] data = cached == null ? read(leaf.path(), file, attributes) : cached;
            return data != null && (cached == null || file.holds(attributes, false))
                    ? new Loaded(entry, true, ByteBuffer.wrap(data))
                    : leaveOut(leaf, Reason.CHANGED);
        }
    }

    /** The bytes of a small file, or null if the file is no longer of this version. */
    private byte @Nullable [] read(SourcePath path, SourceFile file, Attributes version) throws IOException {
        NativeBuffer buffer = BUFFER.get();
        if (!file.readWhole(version, buffer, 0, true)) {
            return null;
        }
        byte[] data = buffer.toArray(0, (int) version.size());
        if (background != null && data.length > 0) {
            background.host().offerBytes(path, version, data);
        }
        return data;
    }

    /** Whether only the file's attributes have changed since it was packed, as after a chmod, a touch or a copy. */
    private boolean hasSameBytes(PackEntry packed, Attributes attributes, SourceFile file) throws IOException {
        try {
            return packed.attributes().size() == attributes.size()
                    && VerifiedContents.matches(previous.files(), packed, file, attributes.size())
                    && file.holds(attributes, true);
        } catch (PackFormatException | ErrnoException e) {
            // The file is packed again. If the error came from the source, that read meets and reports it.
            return false;
        }
    }

    private static Loaded keep(Member.Leaf leaf, PackEntry old, Attributes attributes) {
        return Loaded.entryOnly(old.withName(leaf.directory(), old.name(), attributes));
    }

    private Loaded leaveOut(Member.Leaf leaf, Reason reason) throws IOException {
        return Loaded.entryOnly(omissions.leaveOut(leaf.directory(), leaf.path(), reason));
    }
}
