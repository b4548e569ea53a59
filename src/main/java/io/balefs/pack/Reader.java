package io.balefs.pack;

import io.balefs.pack.PackEntry.Kind;
import io.balefs.pack.Tally.Reason;
import io.balefs.pack.Worktable.Member;
import io.balefs.source.Source;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Clock;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.regex.Pattern;

/** Reads one whole version of a member from the source, or finds that it must stay there. Used by many threads. */
final class Reader {
    private static final long LONGEST_SETTLING_MILLIS = 4000;
    private static final Pattern SILLY_RENAME = Pattern.compile("\\.nfs[0-9a-fA-F]{24}");
    private static final byte[] NO_DATA = new byte[0];
    private static final ThreadLocal<NativeBuffer> BUFFER =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(PackEntry.MOST_PACKED_BYTES + NativeBuffer.PAGE_BYTES));

    private final Source source;
    private final Audience audience;
    private final Tally tally;
    private final Clock clock;

    /** A member as it was read. {@code data} wraps an array of exactly its length. */
    record Content(Member member, Kind kind, Attributes attributes, ByteBuffer data, int crc, boolean plain) {}

    /** Waits until this many bytes may be held in memory. */
    interface Gate {
        void pass(long bytes) throws IOException;
    }

    Reader(Source source, Audience audience, Tally tally, Clock clock) {
        this.clock = clock;
        this.source = source;
        this.audience = audience;
        this.tally = tally;
    }

    /** Waits until a further change must show in the timestamps. Returns false if that is too far ahead. */
    static boolean awaitSettled(Attributes attributes, Clock clock) throws IOException {
        long wait = attributes.settlesAtEpochMillis() - clock.epochMillis();
        if (wait > 0 && wait <= LONGEST_SETTLING_MILLIS) {
            Threads.sleep(wait + 1);
        }
        return wait <= LONGEST_SETTLING_MILLIS;
    }

    /** Any error that is not about this one path ends the run, so that a failing source cannot replace a good pack. */
    static Reason reasonFor(ErrnoException error, Source source, SourcePath path) throws Failure {
        if (error.isDenied()) {
            return Reason.UNREADABLE;
        }
        if (error.isAbsent() || error.is(Errno.ELOOP) || error.is(Errno.ESTALE)) {
            return Reason.CHANGED;
        }
        throw new Failure("cannot read " + source.location() + "/" + path, error);
    }

    Content read(Member member, Gate gate) throws IOException {
        SourcePath path = member.path();
        if (member.ofDirectory() != null) {
            return withoutData(member, Kind.SELF, member.ofDirectory());
        }
        if (path.name().bytes()[0] == '.'
                && SILLY_RENAME.matcher(path.name().toString()).matches()) {
            return withoutData(member, Kind.NAME_ONLY, Attributes.NONE);
        }
        try {
            Attributes attributes = source.stat(path, false);
            if (attributes.isDirectory() || !awaitSettled(attributes, clock)) {
                return leaveOut(member, Reason.CHANGED);
            }
            if (attributes.isSymlink()) {
                return new Content(member, Kind.UNPACKED, attributes, ByteBuffer.wrap(source.readlink(path)), 0, false);
            }
            if (!attributes.isRegular()) {
                return withoutData(member, Kind.UNPACKED, attributes);
            }
            if (attributes.size() > PackEntry.MOST_PACKED_BYTES) {
                tally.leaveOut(Reason.LARGE, path);
                return withoutData(member, Kind.UNPACKED, attributes);
            }
            gate.pass(attributes.size());
            return readData(member, attributes);
        } catch (ErrnoException e) {
            return leaveOut(member, reasonFor(e, source, path));
        }
    }

    private Content readData(Member member, Attributes attributes) throws IOException {
        try (SourceFile file = source.openUncached(member.path())) {
            Audience.Access access = audience.access(attributes, file);
            if (access == Audience.Access.RESTRICTED) {
                return leaveOut(member, Reason.RESTRICTED);
            }
            NativeBuffer buffer = BUFFER.get();
            int size = (int) attributes.size();
            if (!file.readWhole(attributes, buffer, 0, true)) {
                return leaveOut(member, Reason.CHANGED);
            }
            return new Content(
                    member,
                    Kind.PACKED,
                    attributes,
                    ByteBuffer.wrap(buffer.toArray(0, size)),
                    buffer.crc32c(0, size),
                    access == Audience.Access.PLAIN);
        }
    }

    private Content leaveOut(Member member, Reason reason) {
        tally.leaveOut(reason, member.path());
        return withoutData(member, Kind.NAME_ONLY, Attributes.NONE);
    }

    private static Content withoutData(Member member, Kind kind, Attributes attributes) {
        return new Content(member, kind, attributes, ByteBuffer.wrap(NO_DATA), 0, false);
    }
}
