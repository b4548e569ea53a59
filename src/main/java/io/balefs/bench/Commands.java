package io.balefs.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.balefs.sys.Failure;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;

/** Runs other programs. */
final class Commands {
    private Commands() {}

    /** Runs a command to its end; if it fails, so does this, with what it printed. */
    static void run(Object... words) throws IOException {
        List<String> command = Arrays.stream(words).map(Object::toString).toList();
        Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
        String output = new String(process.getInputStream().readAllBytes(), UTF_8).strip();
        if (Threads.await(process.onExit()).exitValue() != 0) {
            throw new Failure(String.join(" ", command) + " failed: " + output.replace("\n", "; "));
        }
    }
}
