package io.balefs.autopack;

import io.balefs.pack.PackNames;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.WriteCalls;
import io.balefs.util.Clock;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * One mount's part in choosing the mount that packs a source. It needs no locks and no agreeing clocks. One thread uses it.
 *
 * <p>Mounts take numbered <em>turns</em>. A turn belongs to whoever creates its file {@code auto-pack/turn-N} in the pack
 * directory, which {@code O_EXCL} lets only one do. The holder rewrites the file every few seconds. The next turn may be
 * taken when the file says that the turn has ended, when the holder is known to be dead, or when the file has stayed the
 * same for {@link #PATIENCE_NANOS} by the observer's own clock. A new holder removes the earlier turns' files, which is how
 * a holder that was only slow learns that it must stop. Until then two mounts may pack at once, which wastes work but is
 * safe, because packers publish without locks anyway.
 */
final class Election {
    static final long BEAT_NANOS = TimeUnit.SECONDS.toNanos(3);
    static final long PATIENCE_NANOS = 5 * BEAT_NANOS;

    private static final Pattern TURN = Pattern.compile("turn-([1-9]\\d{0,17})");
    private static final int CAREFULLY = Fd.O_NOFOLLOW | Fd.O_NONBLOCK;

    private final String packPath;
    private final PosixSource source;
    private final Clock clock;

    /** The latest turn that this mount knows of; 0 if there is none. */
    private long number;

    /** What that turn's file held when this mount last read or wrote it. */
    private @Nullable Turn turn;

    /** Since when the file has held that. */
    private long sinceNanos;

    /** The calls to the pack's filesystem are counted as load on {@code source}. */
    Election(String packPath, PosixSource source, Clock clock) {
        this.packPath = packPath;
        this.source = source;
        this.clock = clock;
    }

    /** Reads the latest turn. Returns it if another mount holds it, and null if the next turn may be claimed. */
    @Nullable
    Turn look() throws IOException {
        long askedAtNanos = clock.nanos();
        Turn seen = number == 0 ? null : read(number);
        // A listing can be out of date and name a turn that has just been removed. The claim of the next one then
        // fails.
        if (seen == null || seen.ended()) {
            long latest = latest(turnNumbers());
            if (seen == null ? latest != number : latest > number) {
                number = latest;
                turn = null;
                seen = latest == 0 ? null : read(latest);
            }
        }
        if (seen == null || !seen.equals(turn)) {
            sinceNanos = clock.nanos();
        }
        turn = seen;
        boolean vacant =
                seen == null || seen.ended() || askedAtNanos - sinceNanos >= PATIENCE_NANOS || seen.isKnownToBeDead();
        return vacant ? null : seen;
    }

    /** The history as of the last {@link #look}, or of this mount's own turn. */
    PackingHistory history() {
        return turn == null ? PackingHistory.NONE : turn.history();
    }

    /** Tries to take the turn after the one that {@link #look} found vacant. */
    boolean claim() throws IOException {
        if (number == 0) {
            makeDirectories();
        }
        Turn mine = Turn.ofThisProcess(history().begun(clock.epochMillis()));
        long next = number + 1;
        try {
            write(next, mine, Fd.O_CREAT | Fd.O_EXCL);
        } catch (ErrnoException e) {
            if (!e.is(Errno.EEXIST)) {
                throw e;
            }
            number = next;
            turn = null;
            return false;
        }
        // If this mount was slow, its file was free only because a later holder had removed it.
        List<Long> numbers = turnNumbers();
        number = Math.max(next, latest(numbers));
        for (long earlier : numbers) {
            if (earlier < next || (earlier == next && next < number)) {
                remove(earlier);
            }
        }
        turn = number == next ? mine : null;
        sinceNanos = clock.nanos();
        return number == next;
    }

    /** Shows that the holder is alive, if that is due. Returns false if another mount has taken over. */
    boolean beat() {
        if (turn != null && clock.nanos() - sinceNanos >= BEAT_NANOS) {
            rewrite(turn.nextBeat());
        }
        return turn != null;
    }

    /** Ends this mount's turn. If that cannot be written, the others take over when their patience runs out. */
    void end(PackingHistory outcome) {
        if (turn != null) {
            rewrite(turn.endedWith(outcome));
        }
    }

    private void rewrite(Turn contents) {
        turn = contents;
        try {
            write(number, contents, 0);
        } catch (IOException e) {
            if (isGone(e)) {
                turn = null;
            }
        }
        sinceNanos = clock.nanos();
    }

    private void makeDirectories() throws IOException {
        LocalPaths.createDirectories(LocalPaths.parent(packPath), 0777);
        count(() -> Fd.CWD.mkdir(Name.of(packPath), 0755)); // the packer narrows this before it writes anything
        try (PosixSource pack = PosixSource.open(packPath, source.metrics())) {
            if (!count(pack.root()::names).stream().allMatch(PackNames::belongsInPack) && !PackNames.isPack(pack)) {
                throw new UserError(packPath + " holds files that are not a pack; give --packs a directory of its own");
            }
            count(() -> pack.root().mkdir(PackNames.AUTO_PACK, 0755));
        }
    }

    private Fd openTurns() throws ErrnoException {
        return Fd.CWD.openDirectory(Name.of(packPath + "/" + PackNames.AUTO_PACK));
    }

    private static Name nameOf(long turnNumber) {
        return Name.of("turn-" + turnNumber);
    }

    private static long latest(List<Long> numbers) {
        return numbers.stream().reduce(0L, Math::max);
    }

    private List<Long> turnNumbers() throws IOException {
        List<Name> names = unlessGone(() -> {
            try (Fd turns = openTurns()) {
                return turns.names();
            }
        });
        return names == null
                ? List.of()
                : names.stream()
                        .map(name -> TURN.matcher(name.toString()))
                        .filter(Matcher::matches)
                        .map(name -> Long.valueOf(name.group(1)))
                        .toList();
    }

    /** The file is opened each time, because only an open makes an NFS client look for another node's writes. */
    private @Nullable Turn read(long turnNumber) throws IOException {
        return unlessGone(() -> {
            try (Fd file =
                    Fd.open(packPath + "/" + PackNames.AUTO_PACK + "/" + nameOf(turnNumber), Fd.O_RDONLY | CAREFULLY)) {
                return Turn.parse(FdStreams.input(file).readNBytes(Turn.BYTES));
            }
        });
    }

    private void write(long turnNumber, Turn contents, int flags) throws IOException {
        count(() -> {
            try (Fd turns = openTurns();
                    Fd file = turns.open(nameOf(turnNumber), Fd.O_WRONLY | CAREFULLY | flags, 0644)) {
                FdStreams.output(file).write(contents.toBytes());
                WriteCalls.flush(file);
                if (Host.uid() == 0 && (flags != 0 || contents.ended())) {
                    giveToPackOwner(turns);
                }
                return turnNumber;
            }
        });
    }

    /** The pack's owner must be able to take a turn after root has had one. */
    private void giveToPackOwner(Fd turns) throws ErrnoException {
        int owner = Fd.CWD.stat(Name.of(packPath), Fd.FOLLOW, 0).uid();
        if (owner != turns.stat().uid()) {
            turns.chown(owner, -1);
        }
    }

    private void remove(long turnNumber) throws IOException {
        var unused = unlessGone(() -> {
            try (Fd turns = openTurns()) {
                turns.unlink(nameOf(turnNumber), false);
                return turnNumber;
            }
        });
    }

    private <T> @Nullable T unlessGone(IoSupplier<T> call) throws IOException {
        try {
            return count(call);
        } catch (ErrnoException e) {
            if (isGone(e)) {
                return null;
            }
            throw e;
        }
    }

    private static boolean isGone(IOException failure) {
        return failure instanceof ErrnoException error && (error.isAbsent() || error.is(Errno.ESTALE));
    }

    private <T> T count(IoSupplier<T> call) throws IOException {
        return source.call(Call.LOCK, packPath, Credentials.OWN, call);
    }
}
