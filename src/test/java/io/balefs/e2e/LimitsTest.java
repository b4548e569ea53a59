package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Jobs under low resource limits, and jobs whose JVM does not start or crashes. */
final class LimitsTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.ok("echo hello >src/file");
    }

    @ParameterizedTest
    @ValueSource(ints = {2, 128})
    void aBusyJobWorksAtTheLowestLimitsThatAreAccepted(int processors) throws IOException {
        rig.images("src/images", 600, 20_000);
        rig.ok("head -c 20M /dev/urandom >src/large");
        String read = "find src -type f -print0 | xargs -0 -P 64 -n 10 cksum | sort | cksum";

        Rig.Run run = rig.sh(
                "ulimit -n 256 -v 2097152 -d 1048576 -f 262144; BALEFS_JAVA_OPTS=-XX:ActiveProcessorCount=" + processors
                        + " balefs run --quiet --writable src -- sh -c '" + read + "; echo saved >src/checkpoint'");

        assertThat(rig.ok("cat src/checkpoint; rm src/checkpoint")).isEqualTo("saved");
        assertThat(run).isEqualTo(new Rig.Run(0, rig.ok(read), ""));
    }

    @ParameterizedTest
    @CsvSource({"-n, 255", "-v, 2097151", "-d, 1048575", "-f, 262143"})
    void aLimitThatIsTooLowIsNamedAndTheFallbackStillRuns(String flag, int value) throws IOException {
        String limited = "ulimit " + flag + " " + value + "; balefs ";
        String message = "(ulimit " + flag + ") is " + value;

        for (String command : new String[] {"run src -- touch ran", "mount src mnt"}) {
            Rig.Run refused = rig.sh(limited + command);
            assertThat(refused.err()).contains(message).hasLineCount(1);
            assertThat(refused.status()).isEqualTo(1);
        }
        assertThat(rig.path("ran")).doesNotExist();

        Rig.Run raw = rig.sh(limited
                + "run --ttl 5s --writable src --fallback raw -- sh -c 'cat {}/file $BALEFS_ROOT/file; exit 7'");
        assertThat(raw.out()).isEqualTo("hello\nhello");
        assertThat(raw.err()).contains(message, "running on the raw path");
        assertThat(raw.status()).isEqualTo(7);
    }

    @Test
    void theFallbackRunsEvenIfTheWarningCannotBeWritten() throws IOException {
        assertThat(rig.ok("(ulimit -f 0; balefs run --fallback=raw src -- cat src/file 2>log) | cat"))
                .isEqualTo("hello");
    }

    @Test
    void otherCommandsNameALimitOnAddressSpace() throws IOException {
        assertThat(rig.sh("ulimit -v 500000; balefs status").err()).contains("(ulimit -v) is 500000 KiB");
    }

    @ParameterizedTest
    @CsvSource({"BALEFS_JAVA_OPTS=-Xmx1k, before it was serving", "JAVA_HOME=/absent, cannot find /absent/bin/java"})
    void aJobFallsBackWhenTheJvmDoesNotStart(String setting, String message) throws IOException {
        Rig.Run raw = rig.sh(setting + " balefs run --fallback raw src -- cat {}/file");
        assertThat(raw.out()).isEqualTo("hello");
        assertThat(raw.err()).contains(message, "running on the raw path");

        Rig.Run refused = rig.sh(setting + " balefs run src -- cat {}/file");
        assertThat(refused.out()).isEmpty();
        assertThat(refused.status()).isEqualTo(1);
    }

    @Test
    void aCrashOfTheJvmStaysOutOfTheJobsDirectoryAndOutput() throws IOException {
        // There is too little room for the daemon's classes, so the JVM crashes while it is still in the job's
        // directory.
        Rig.Run run = rig.sh("""
                mkdir job; cd job
                BALEFS_JAVA_OPTS='-XX:MaxMetaspaceSize=1m -XX:+CrashOnOutOfMemoryError' balefs run --fallback raw ../src -- cat {}/file""");

        Matcher report = Pattern.compile("/tmp/balefs-crash-\\S+\\.log").matcher(run.err());
        assertThat(report.find()).as(run.toString()).isTrue();
        Files.delete(Path.of(report.group()));
        assertThat(run.out()).isEqualTo("hello");
        assertThat(rig.path("job")).isEmptyDirectory();
    }

    @ParameterizedTest
    @CsvSource({"8, '', -XX:+UseSerialGC", "64, '', -XX:+UseParallelGC", "64, -Xmx128m, -XX:+UseSerialGC"})
    void aLargeMachineGetsTheParallelCollectorUnlessTheUserHasChosen(int cores, String options, String collector)
            throws IOException {
        rig.ok("mkdir programs; printf '#!/bin/sh\\necho " + cores
                + "' >programs/nproc; chmod +x programs/nproc; echo text >src/new;"
                + " PATH=$PWD/programs:$PATH BALEFS_JAVA_OPTS=" + options + " balefs mount src mnt");

        assertThat(rig.ok("cat mnt/new")).isEqualTo("text");
        assertThat(rig.ok("tr '\\0' ' ' </proc/" + rig.figure("/pid") + "/cmdline"))
                .contains(collector);
    }
}
