package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.balefs.cli.Main;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.CallBuffer;
import io.balefs.sys.Syscall;
import io.balefs.util.Threads;
import java.io.Closeable;
import java.io.IOException;
import java.io.PrintStream;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;

/**
 * Runs the commands that a test's scripts give to {@code balefs-in-process} (in src/test/sh). Starting a JVM costs a
 * command about a second of CPU, and most commands in a test only prepare or inspect something.
 *
 * <p>The command's own class parses the arguments and does the work, in the script's working directory. The launcher and
 * {@code Main.main} are skipped, and the command sees neither the script's environment, limits and standard input nor
 * its mount namespace. A test that depends on any of these, or on how a failure is worded, runs {@code balefs} itself.
 *
 * <p>For each call, the script makes a directory, writes the file {@code arguments} in it, and sends the directory's
 * path through the FIFO {@code requests}. One thread serves the calls in turn. It writes the files {@code stdout} and
 * {@code stderr}, and then sends the exit status through the call's FIFO {@code status}.
 */
final class InProcessCommands implements Closeable {
    /** The variable that gives the script {@link #directory()}. */
    static final String VARIABLE = "IN_PROCESS_CALLS";

    /** The commands that end by themselves and start no other process. */
    private static final Set<String> SUPPORTED =
            Set.of("pack", "verify", "unpack", "status", "refresh", "warm", "cache", "unmount");

    private static final int CLONE_FS = 0x200;

    private final Path directory;
    private final RandomAccessFile requests;

    private InProcessCommands(Path directory, RandomAccessFile requests) {
        this.directory = directory;
        this.requests = requests;
    }

    static InProcessCommands start() throws IOException {
        Path directory = Files.createTempDirectory("balefs-test-calls-");
        Shell.ok(directory, "mkfifo requests");
        // A FIFO that its reader also holds open for writing does not reach its end when a writer closes it.
        InProcessCommands commands = new InProcessCommands(
                directory, new RandomAccessFile(directory.resolve("requests").toFile(), "rw"));
        Threads.start("in-process-commands", commands::serve);
        return commands;
    }

    Path directory() {
        return directory;
    }

    private void serve() {
        try (requests) {
            for (String call = requests.readLine(); !call.isEmpty(); call = requests.readLine()) {
                Files.writeString(Path.of(call, "status"), answer(Path.of(call)) + "\n");
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static int answer(Path call) throws IOException {
        PrintStream ownOut = System.out;
        PrintStream ownErr = System.err;
        try (PrintStream out = new PrintStream(call.resolve("stdout").toFile(), UTF_8);
                PrintStream err = new PrintStream(call.resolve("stderr").toFile(), UTF_8)) {
            System.setOut(out);
            System.setErr(err);
            try {
                // Each word ends with a NUL, so the last field is empty. The first word is the working directory.
                List<String> words = List.of(ByteStrings.decode(Files.readAllBytes(call.resolve("arguments")))
                        .split("\0", -1));
                return execute(words.get(0), words.subList(1, words.size() - 1));
            } catch (IOException | RuntimeException | Error e) {
                e.printStackTrace(err);
                return 1;
            }
        } finally {
            System.setOut(ownOut);
            System.setErr(ownErr);
        }
    }

    private static int execute(String workingDirectory, List<String> arguments) throws IOException {
        if (!SUPPORTED.contains(arguments.get(0))) {
            throw new IllegalArgumentException(arguments.get(0) + " cannot run in the test's JVM");
        }
        // This gives the thread, and the threads that it starts, a working directory and a umask of their own.
        Syscall.UNSHARE.call(CLONE_FS);
        Syscall.UMASK.call(022);
        Syscall.CHDIR.call(CallBuffer.begin().string(workingDirectory));
        try {
            return Main.commandLine(new Main(), arguments.subList(0, 1)).execute(arguments.toArray(String[]::new));
        } finally {
            Syscall.CHDIR.call(CallBuffer.begin().string("/"));
        }
    }

    /** An empty request ends the serving thread. */
    @Override
    public void close() throws IOException {
        requests.write('\n');
        Shell.delete(directory);
    }
}
