package io.balefs.pack.build;

import io.balefs.pack.DataLocation;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.VerifiedContents;
import io.balefs.pack.build.PackProgress.Reason;
import io.balefs.pack.build.PreviousPack.Known;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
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

    /**
     * What has been decided about a leaf.
     *
     * @param mustWrite whether the leaf must be written to a shard, because no earlier run has written this version
     * @param data the bytes of a small file that must be written, in an array of exactly their length; otherwise empty
     */
    record Loaded(PackEntry entry, boolean mustWrite, ByteBuffer data) {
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
            boolean dryRun) {
        this.source = source;
        this.permissions = permissions;
        this.previous = previous;
        this.omissions = omissions;
        this.clock = clock;
        this.maxFileBytes = maxFileBytes;
        this.dryRun = dryRun;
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
        if (known != null
                && known.trust() instanceof Trust.CheckedByThisJob checked
                && checked.directoryVersion() == leaf.directoryVersion()) {
            return keep(leaf, known.entry(), known.entry().attributes());
        }
        try {
            Attributes attributes = source.stat(path, known != null);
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
        // A pack must hold the bytes that a job reads. O_DIRECT takes another path through the filesystem's client,
        // which has been seen to return garbage for the holes of a sparse file.
        try (SourceFile file = source.open(leaf.path())) {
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
            NativeBuffer buffer = BUFFER.get();
            return file.readWhole(attributes, buffer, 0, true)
                    ? new Loaded(entry, true, ByteBuffer.wrap(buffer.toArray(0, (int) attributes.size())))
                    : leaveOut(leaf, Reason.CHANGED);
        }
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
