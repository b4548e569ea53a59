package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.util.Threads;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;

/** Runs bash scripts. A script stops at its first failing command, and is killed if it does not end in time. */
final class Shell {
    private static final Duration TIMEOUT = Duration.ofMinutes(4);

    /** What a script did. Both outputs are stripped of leading and trailing white space. */
    record Result(int status, String out, String err) {}

    private Shell() {}

    /** Output goes to files, because a daemon that the script starts would keep a pipe open. */
    static Result run(Path directory, Map<String, String> variables, String script) throws IOException {
        Path out = Files.createTempFile("balefs-test-", ".out");
        Path err = Files.createTempFile("balefs-test-", ".err");
        try {
            ProcessBuilder builder = new ProcessBuilder("bash", "-eo", "pipefail", "-c", "umask 022\n" + script)
                    .directory(directory.toFile())
                    .redirectInput(new File("/dev/null"))
                    .redirectOutput(out.toFile())
                    .redirectError(err.toFile());
            builder.environment().remove("BALEFS_SAMPLES");
            builder.environment().putAll(variables);
            Process process = builder.start();
            if (!Threads.finishesWithin(process.onExit(), TIMEOUT.toNanos())) {
                process.descendants().forEach(ProcessHandle::destroyForcibly);
                process.destroyForcibly();
                throw new AssertionError("this script did not end: " + script);
            }
            return new Result(process.exitValue(), text(out), text(err));
        } finally {
            Files.delete(out);
            Files.delete(err);
        }
    }

    /** Returns the standard output of a script that must succeed. */
    static String ok(Path directory, Map<String, String> variables, String script) throws IOException {
        Result result = run(directory, variables, script);
        assertThat(result.status())
                .as("%s%n%s%n%s", script, result.out(), result.err())
                .isZero();
        return result.out();
    }

    static String ok(Path directory, String script) throws IOException {
        return ok(directory, Map.of(), script);
    }

    /** Deletes a tree, even one with read-only directories or names that are not UTF-8. */
    static void delete(Path directory) throws IOException {
        ok(directory, "chmod -R u+rwX . && rm -rf \"$PWD\"");
    }

    private static String text(Path file) throws IOException {
        return new String(Files.readAllBytes(file), UTF_8).strip();
    }
}
