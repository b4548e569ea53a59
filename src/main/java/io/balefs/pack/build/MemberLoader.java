package io.balefs.pack.build;

import io.balefs.pack.PackEntry;
import io.balefs.pack.PackEntry.Kind;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.VerifiedContents;
import io.balefs.pack.build.PackProgress.Reason;
import io.balefs.pack.build.ScratchDb.Member;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Finds what becomes of a member: kept where it lies, read as one whole version, or left out. Used by many threads. */
final class MemberLoader {
    private static final long MAX_SETTLING_MILLIS = 4000;
    private static final Pattern SILLY_RENAME = Pattern.compile("\\.nfs[0-9a-fA-F]{24}");
    private static final ByteBuffer NO_DATA = ByteBuffer.allocate(0);
    private static final ThreadLocal<NativeBuffer> BUFFER =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(PackEntry.MAX_SMALL_BYTES + NativeBuffer.PAGE_BYTES));

    private final PackContext context;
    private final PosixSource source;
    private final Packer.Options options;
    private final long mostFileBytes;

    /**
     * A member's entry, and whether it has to be written.
     *
     * @param data a small file that has to be, in an array of exactly its length
     */
    record Content(Member member, PackEntry entry, boolean isNew, ByteBuffer data) {}

    /** Waits until this many bytes may be held in memory. */
    interface Gate {
        void pass(long bytes) throws IOException;
    }

    MemberLoader(PackContext context, Packer.Options options, long mostFileBytes) {
        this.context = context;
        this.source = context.source();
        this.options = options;
        this.mostFileBytes = mostFileBytes;
    }

    /** Waits until a further change must show in the timestamps. Returns false if that is too far ahead. */
    static boolean awaitSettled(Attributes attributes, Clock clock) throws IOException {
        long wait = attributes.settlesAtEpochMillis() - clock.epochMillis();
        if (wait > 0 && wait <= MAX_SETTLING_MILLIS) {
            Threads.sleep(wait + 1);
        }
        return wait <= MAX_SETTLING_MILLIS;
    }

    /** Any error that is not about this one path ends the run, so that a failing source cannot replace a good pack. */
    static Reason reasonFor(ErrnoException error, PosixSource source, SourcePath path) throws UserError {
        if (error.isDenied()) {
            return Reason.UNREADABLE;
        }
        if (error.isAbsent() || error.is(Errno.ELOOP) || error.is(Errno.ESTALE)) {
            return Reason.CHANGED;
        }
        throw new UserError("cannot read " + source.location() + "/" + path, error);
    }

    /** With {@code anew}, nothing that an earlier run packed is kept. */
    Content read(Member member, boolean anew, Gate gate) throws IOException {
        SourcePath path = member.path();
        PreviousPack.Known known = anew ? null : context.previous().recall(path);
        if (member.ofDirectory() != null) {
            return withoutData(
                    member, Kind.SELF, member.ofDirectory(), !path.isRoot() && !isSame(known, member.ofDirectory()));
        }
        if (path.name().bytes()[0] == '.'
                && SILLY_RENAME.matcher(path.name().toString()).matches()) {
            return withoutData(member, Kind.NAME_ONLY, Attributes.NONE, false);
        }
        if (context.excludes(path)) {
            return leaveOut(member, Reason.EXCLUDED);
        }
        if (known != null && known.voucher() == member.directoryVersion()) {
            return keep(
                    member,
                    known.entry(),
                    known.entry().attributes(),
                    known.entry().plain());
        }
        try {
            Attributes attributes = source.stat(path, known != null);
            if (attributes.isDirectory() || !awaitSettled(attributes, context.clock())) {
                return leaveOut(member, Reason.CHANGED);
            }
            if (attributes.isSymlink()) {
                Name target = known != null && isSame(known, attributes)
                        ? known.entry().target()
                        : new Name(source.readlink(path));
                return new Content(
                        member,
                        new PackEntry(
                                member.directory(), Kind.UNPACKED, path.name(), attributes, target, 0, 0, 0, false),
                        !isSame(known, attributes),
                        NO_DATA);
            }
            if (attributes.isRegular() && attributes.size() > mostFileBytes) {
                context.progress().leaveOut(Reason.LARGE, path);
            } else if (attributes.isRegular()) {
                return readFile(
                        member, attributes, known != null && known.entry().kind() == Kind.PACKED ? known : null, gate);
            }
            return withoutData(member, Kind.UNPACKED, attributes, false);
        } catch (ErrnoException e) {
            return leaveOut(member, reasonFor(e, source, path));
        }
    }

    private static boolean isSame(PreviousPack.@Nullable Known known, Attributes now) {
        return known != null && known.entry().attributes().sameVersion(now);
    }

    private Content readFile(Member member, Attributes attributes, PreviousPack.@Nullable Known known, Gate gate)
            throws IOException {
        if (known != null && isSame(known, attributes) && known.voucher() != PreviousPack.SUSPECT) {
            return keep(member, known.entry(), attributes, known.entry().plain());
        }
        boolean small = attributes.size() <= PackEntry.MAX_SMALL_BYTES;
        gate.pass(small ? attributes.size() : 0);
        // A pack must hold the bytes that a job reads. O_DIRECT takes another path through the filesystem's client,
        // which has been seen to return garbage for the holes of a sparse file.
        try (SourceFile file = source.open(member.path())) {
            PackPermissions.Access access = context.permissions().access(attributes, file);
            if (access == PackPermissions.Access.RESTRICTED) {
                return leaveOut(member, Reason.RESTRICTED);
            }
            boolean plain = access == PackPermissions.Access.PLAIN;
            if (known != null && hasBytesOf(known.entry(), attributes, file)) {
                return keep(member, known.entry(), attributes, plain);
            }
            PackEntry entry = new PackEntry(
                    member.directory(), Kind.PACKED, member.path().name(), attributes, Fd.SELF, 0, 0, 0, plain);
            if (!small || options.dryRun()) {
                return new Content(member, entry, true, NO_DATA);
            }
            NativeBuffer buffer = BUFFER.get();
            return file.readWhole(attributes, buffer, 0, true)
                    ? new Content(member, entry, true, ByteBuffer.wrap(buffer.toArray(0, (int) attributes.size())))
                    : leaveOut(member, Reason.CHANGED);
        }
    }

    /** Whether only the file's attributes have changed since it was packed, as after a chmod, a touch or a copy. */
    private boolean hasBytesOf(PackEntry packed, Attributes attributes, SourceFile file) throws IOException {
        try {
            return packed.attributes().size() == attributes.size()
                    && VerifiedContents.matches(context.previous().files(), packed, file, attributes.size())
                    && file.holds(attributes, true);
        } catch (PackFormatException | ErrnoException e) {
            // The file is packed again. If the error came from the source, that read meets and reports it.
            return false;
        }
    }

    private static Content keep(Member member, PackEntry old, Attributes attributes, boolean plain) {
        return new Content(
                member,
                new PackEntry(
                        member.directory(),
                        old.kind(),
                        old.name(),
                        attributes,
                        old.target(),
                        old.link(),
                        old.offset(),
                        old.crc(),
                        plain),
                false,
                NO_DATA);
    }

    Content leaveOut(Member member, Reason reason) throws IOException {
        context.leaveOut(reason, member.path());
        return withoutData(member, Kind.NAME_ONLY, Attributes.NONE, false);
    }

    private static Content withoutData(Member member, Kind kind, Attributes attributes, boolean isNew) {
        return new Content(
                member,
                PackEntry.withoutData(member.directory(), kind, member.path().name(), attributes, 0),
                isNew,
                NO_DATA);
    }
}
