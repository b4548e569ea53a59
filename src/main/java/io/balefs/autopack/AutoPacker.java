package io.balefs.autopack;

import io.balefs.autopack.AutoPackState.Phase;
import io.balefs.autopack.MountToPack.PackInUse;
import io.balefs.autopack.MountToPack.Target;
import io.balefs.autopack.PackerMessages.Outcome;
import io.balefs.autopack.PackerMessages.Task;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.util.Clock;
import io.balefs.util.HumanFormat;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The thread that gets one mount a current pack. While the mount needs one, the thread takes part in the {@link Election}.
 * If it wins, it runs a {@link PackerProcess}, and otherwise it watches the winner. No request ever waits for this thread,
 * and each of its failures ends as a warning. Any thread may call {@link #state} and {@link #close}.
 */
public final class AutoPacker implements AutoCloseable {
    private static final String WARNING = "auto_pack";
    private static final String NO_PACK = "";
    private static final long TICK_MILLIS = 1000;
    private static final long RETRY_MILLIS = 200;

    /** How long closing waits for a packer to save its work. A slower packer goes on saving by itself. */
    private static final long CLOSE_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** The nodes of a job together look at another node's turn at most 20 times a second. */
    private static final long LOOK_MILLIS_PER_NODE = 50;

    private static final long SETTLED_LOOK_MILLIS = TimeUnit.SECONDS.toMillis(30);

    /** An NFS client may take this long to see a manifest that another node has published. */
    private static final long NAME_CACHE_MILLIS = TimeUnit.MINUTES.toMillis(1);

    private final MountToPack mount;
    private final PackingQueue queue;
    private final Clock clock;
    private final CompletableFuture<Boolean> closed = new CompletableFuture<>();

    /** Is complete unless this mount holds a turn. */
    private volatile CompletableFuture<Boolean> turnEnded = CompletableFuture.completedFuture(true);

    private volatile @Nullable PackerProcess process;
    private volatile AutoPackState state = AutoPackState.of(Phase.WAITING, "");

    /** The generation of the pack that the thread is dealing with, or {@link #NO_PACK}. */
    private String generation = NO_PACK;

    private AutoPacker(MountToPack mount, PackingQueue queue, Clock clock) {
        this.mount = mount;
        this.queue = queue;
        this.clock = clock;
    }

    public static AutoPacker start(MountToPack mount, PackingQueue queue, Clock clock) {
        AutoPacker packer = new AutoPacker(mount, queue, clock);
        if (!Threads.tryStart("balefs-auto-pack", packer::run)) {
            packer.fail("the system allows no more threads; raise ulimit -u or the cgroup's pids.max");
        }
        return packer;
    }

    public AutoPackState state() {
        return state;
    }

    private void run() {
        try {
            for (boolean packIsNew = false; !closed.isDone(); packIsNew = hasNewPack()) {
                try {
                    dealWithCurrentPack(packIsNew);
                } catch (IOException | RuntimeException e) {
                    fail(e instanceof IOException ? String.valueOf(e.getMessage()) : "internal error: " + e);
                    pause(PackingHistory.FIRST_REST_MILLIS);
                }
            }
        } catch (IOException e) {
            // The thread has been interrupted, so the process is ending.
        }
    }

    /** Returns when the mount has another pack, is closed, or should be judged afresh. */
    private void dealWithCurrentPack(boolean packIsNew) throws IOException {
        PackInUse pack = mount.pack();
        generation = generationOf(pack);
        if (pack != null) {
            mount.warnings().withdraw(WARNING);
            boolean isAncestors = mount.isAncestors(pack);
            state = packIsNew
                    ? new AutoPackState(Phase.PUBLISHED, state.filesDone(), state.filesFound(), "")
                    : AutoPackState.of(Phase.CURRENT, isAncestors ? "the pack " + pack.path() + " covers it" : "");
            for (PackNeed need = new PackNeed(mount, pack, packIsNew); isAncestors || !need.isStale(); ) {
                if (!pause(TICK_MILLIS)) {
                    return;
                }
            }
        } else if (mount.hasPacksBelow()) {
            fail("it holds datasets with packs of their own; " + PackNeed.REMEDY_FOR_PACKS_BELOW);
            pause(Long.MAX_VALUE);
            return;
        }
        mount.expectNewPack();
        Target target = mount.prepareTarget();
        try {
            seekPack(target);
        } catch (ErrnoException e) {
            boolean isFull = e.is(Errno.ENOSPC) || e.is(Errno.EDQUOT);
            fail("cannot write " + target.path() + ": " + e.getMessage()
                    + (e.isDenied() || e.is(Errno.EROFS) || isFull
                            ? "; " + SpaceGuard.OTHER_PLACE + (isFull ? " with room" : " that you can write")
                            : "; the mount tries again later"));
            pause(PackingHistory.FIRST_REST_MILLIS);
        }
    }

    private void seekPack(Target target) throws IOException {
        Election election = new Election(target.path(), mount.source(), clock);
        long leastMillis = Math.max(TICK_MILLIS, LOOK_MILLIS_PER_NODE * mount.nodes());
        long lookMillis = leastMillis;
        boolean watched = false;
        for (long waitMillis = 0; pause(waitMillis); ) {
            Turn other = election.look();
            if (other != null) {
                state = AutoPackState.of(Phase.ELSEWHERE, "on " + other.host());
                watched = true;
                waitMillis = lookMillis + ThreadLocalRandom.current().nextLong(lookMillis / 4);
                lookMillis = Math.min(2 * lookMillis, Math.max(leastMillis, SETTLED_LOOK_MILLIS));
                continue;
            }
            mount.takeUpNewPack();
            long restMillis = election.history().restMillis(clock.epochMillis());
            if (hasNewPack()) {
                return;
            } else if (watched && election.history().endsInAPack()) {
                watched = false;
                waitMillis = NAME_CACHE_MILLIS;
            } else if (restMillis > 0) {
                rest(election.history(), restMillis);
                pause(restMillis);
                return;
            } else if (tryToPack(election, target)) {
                pause(PackingHistory.FIRST_REST_MILLIS);
                return;
            } else {
                waitMillis = RETRY_MILLIS;
            }
        }
    }

    private void rest(PackingHistory history, long restMillis) {
        String next = "the next attempt is in " + HumanFormat.duration(restMillis / 1e3);
        if (history.problem().isEmpty()) {
            state = AutoPackState.of(Phase.WAITING, "the source changes often, so " + next);
        } else {
            fail(history.problem() + " (" + next + ")");
        }
    }

    /** Returns whether this mount has made an attempt that came to an end. */
    private boolean tryToPack(Election election, Target target) throws IOException {
        if (!queue.tryEnter(0)) {
            state = AutoPackState.of(Phase.WAITING, "another source of this job is being packed");
            awaitQueue();
            return false;
        }
        turnEnded = new CompletableFuture<>();
        try {
            PackerProcess.requireResources();
            return !closed.isDone() && election.claim() && pack(election, target);
        } finally {
            queue.leave();
            turnEnded.complete(true);
        }
    }

    /** Returns when the queue is free. The election is looked at again before the queue is entered for good. */
    private void awaitQueue() throws IOException {
        while (pause(0)) {
            if (queue.tryEnter(TICK_MILLIS)) {
                queue.leave();
                return;
            }
        }
    }

    private boolean pack(Election election, Target target) throws IOException {
        PackingHistory history = election.history();
        state = AutoPackState.of(Phase.PACKING, "");
        mount.warnings().withdraw(WARNING);
        try {
            Outcome outcome = runPacker(election, target);
            if (outcome.kind() == Outcome.Kind.PUBLISHED) {
                history = history.published(clock.epochMillis());
                takeUpOwnPack(target);
            } else if (outcome.kind() == Outcome.Kind.FAILED && !closed.isDone()) {
                history = history.failed(clock.epochMillis(), outcome.problem());
                fail(outcome.problem());
            }
            return outcome.kind() != Outcome.Kind.STOPPED;
        } finally {
            election.end(history);
        }
    }

    private void takeUpOwnPack(Target target) throws IOException {
        mount.notePublished(target);
        if (!closed.isDone()) {
            mount.takeUpNewPack();
        }
        if (closed.isDone() || mount.pack() != null) {
            state = new AutoPackState(Phase.PUBLISHED, state.filesDone(), state.filesFound(), "");
        } else {
            fail("the mount does not accept the new pack; name it with --packs " + target.path());
        }
    }

    private Outcome runPacker(Election election, Target target) throws IOException {
        try (Fd root = mount.source().root().duplicate()) {
            Task task = new Task(
                    mount.source().location(),
                    "/proc/" + ProcessHandle.current().pid() + "/fd/" + root.number(),
                    target,
                    election.history().seriesStartedAtMillis());
            PackerProcess started = PackerProcess.start(mount, queue);
            process = started;
            if (closed.isDone()) {
                started.killIfStarting();
            }
            return started.serve(task, (filesDone, filesFound) -> {
                state = new AutoPackState(Phase.PACKING, filesDone, filesFound, "");
                return !closed.isDone() && !hasNewPack() && election.beat();
            });
        } finally {
            process = null;
        }
    }

    private void fail(String problem) {
        if (!closed.isDone()) {
            state = AutoPackState.of(Phase.FAILED, problem);
            mount.warnings().warn(WARNING, "not packing " + mount.source().location() + " automatically: " + problem);
        }
    }

    private static String generationOf(@Nullable PackInUse pack) {
        return pack == null ? NO_PACK : pack.manifest().generation();
    }

    private boolean hasNewPack() {
        return !generationOf(mount.pack()).equals(generation);
    }

    /** Waits, and returns true. Returns false as soon as the mount is closed or has another pack. */
    private boolean pause(long millis) throws IOException {
        for (long left = millis; !closed.isDone() && !hasNewPack(); left -= TICK_MILLIS) {
            if (left <= 0) {
                return true;
            }
            Threads.finishesWithin(closed, TimeUnit.MILLISECONDS.toNanos(Math.min(left, TICK_MILLIS)));
        }
        return false;
    }

    /** Tells a running packer to save its work and end, and waits a moment for that. */
    @Override
    public void close() throws IOException {
        closed.complete(true);
        PackerProcess running = process;
        if (running != null) {
            running.killIfStarting();
        }
        Threads.finishesWithin(turnEnded, CLOSE_NANOS);
    }
}
