package io.balefs.sys;

import java.io.IOException;
import java.util.List;

/** Runs a program to its end. Unlike ProcessBuilder it keeps the bytes of arguments and can pass on a socket. */
public final class Subprocess {
    private static final int FILE_ACTIONS_BYTES = 80;

    private Subprocess() {}

    /** What a program wrote to standard output and error, and whether it exited with 0. */
    public record Outcome(boolean succeeded, String output) {}

    /** Runs a command found on PATH, with only the given environment. */
    public static Outcome run(List<String> command, List<String> environment, Fd standardInput) throws IOException {
        List<UnixSocket> ends = UnixSocket.pair();
        try (UnixSocket ours = ends.get(0)) {
            int pid;
            try (UnixSocket theirs = ends.get(1)) {
                pid = spawn(command, environment, standardInput, theirs.fd());
            }
            byte[] output = FdStreams.input(ours.fd()).readAllBytes();
            Scratch scratch = Scratch.begin();
            int status = scratch.reserve(4);
            Syscall.WAIT4.call(pid, scratch.address(status));
            return new Outcome(
                    scratch.bytes().getInt(status) == 0, Text.decode(output).strip());
        }
    }

    private static int spawn(List<String> command, List<String> environment, Fd input, Fd output)
            throws ErrnoException {
        Scratch scratch = Scratch.begin();
        int pid = scratch.reserve(4);
        long actions = scratch.address(scratch.reserve(FILE_ACTIONS_BYTES));
        Libc.C.posix_spawn_file_actions_init(actions);
        Libc.C.posix_spawn_file_actions_adddup2(actions, input.number(), 0);
        Libc.C.posix_spawn_file_actions_adddup2(actions, output.number(), 1);
        Libc.C.posix_spawn_file_actions_adddup2(actions, output.number(), 2);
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
}
