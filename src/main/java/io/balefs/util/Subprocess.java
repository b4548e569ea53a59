package io.balefs.util;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.CallBuffer;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.Libc;
import io.balefs.sys.Signals;
import io.balefs.sys.Syscall;
import io.balefs.sys.UnixSocket;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/**
 * A running program. Unlike ProcessBuilder, this class keeps the exact bytes of arguments and can pass on a socket. The
 * program and its descendants are ended when this object is closed or this process is told to stop. A thread of this
 * object waits for the program's exit.
 */
public final class Subprocess implements AutoCloseable {
    private static final int FILE_ACTIONS_BYTES = 80;
    private static final long GRACE_NANOS = TimeUnit.SECONDS.toNanos(10);

    private final int pid;
    private final FutureTask<Integer> exit = new FutureTask<>(this::reap);
    private final Cleanup ending;

    /** What a program wrote to standard output and error, and whether it exited with 0. */
    public record Outcome(boolean succeeded, String output) {}

    /** Starts a command found on PATH, with only the given environment. */
    public Subprocess(List<String> command, List<String> environment, Fd input, Fd output, Fd errors)
            throws ErrnoException {
        pid = spawn(command, environment, List.of(input, output, errors));
        Threads.start("balefs-child", exit);
        ending = new Cleanup(this::end);
    }

    /** Runs a command to its end, with this process's environment and no input. */
    public static Outcome run(List<String> command) throws IOException {
        try (Fd nothing = Fd.open("/dev/null", Fd.O_RDONLY)) {
            return run(command, Host.environment(Map.of()), nothing);
        }
    }

    /** Runs a command to its end. */
    public static Outcome run(List<String> command, List<String> environment, Fd standardInput) throws IOException {
        List<UnixSocket> ends = UnixSocket.pair();
        try (UnixSocket ours = ends.get(0)) {
            Subprocess child;
            try (UnixSocket theirs = ends.get(1)) {
                child = new Subprocess(command, environment, standardInput, theirs.fd(), theirs.fd());
            }
            try (child) {
                String output = ByteStrings.decode(FdStreams.input(ours.fd()).readAllBytes())
                        .strip();
                return new Outcome(child.await() == 0, output);
            }
        }
    }

    /**
     * Waits for the program to end. Returns its exit status or, as a shell does, 128 plus the number of the signal that
     * ended it.
     */
    public int await() throws IOException {
        return Threads.await(exit);
    }

    public int pid() {
        return pid;
    }

    public boolean isAlive() {
        return !exit.isDone();
    }

    private int reap() throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int at = scratch.reserve(4);
        Syscall.WAIT4.call(pid, scratch.address(at));
        int status = scratch.bytes().getInt(at);
        return (status & 0x7F) == 0 ? status >> 8 : 128 + (status & 0x7F);
    }

    private void end() throws IOException {
        if (isAlive()) {
            List<ProcessHandle> family = ProcessHandle.of(pid).stream()
                    .flatMap(child -> Stream.concat(Stream.of(child), child.descendants()))
                    .toList();
            family.forEach(ProcessHandle::destroy);
            if (!Threads.finishesWithin(exit, GRACE_NANOS)) {
                family.forEach(ProcessHandle::destroyForcibly);
            }
        }
    }

    private static int spawn(List<String> command, List<String> environment, List<Fd> standard) throws ErrnoException {
        Signals.unblockQuit();
        CallBuffer scratch = CallBuffer.begin();
        int pid = scratch.reserve(4);
        long actions = scratch.address(scratch.reserve(FILE_ACTIONS_BYTES));
        Libc.C.posix_spawn_file_actions_init(actions);
        for (int target = 0; target < standard.size(); target++) {
            Libc.C.posix_spawn_file_actions_adddup2(
                    actions, standard.get(target).number(), target);
        }
        int errno = Libc.C.posix_spawnp(
                scratch.address(pid),
                scratch.string(command.get(0)),
                actions,
                0,
                scratch.strings(command),
                scratch.strings(environment),
                0);
        Libc.C.posix_spawn_file_actions_destroy(actions);
        if (errno != 0) {
            throw new ErrnoException(errno);
        }
        return scratch.bytes().getInt(pid);
    }

    @Override
    public void close() throws IOException {
        ending.close();
    }
}
