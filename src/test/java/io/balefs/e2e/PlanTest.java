package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.util.Await;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** {@code balefs plan}, the Python package that feeds it, and {@code run --fast-python}. */
final class PlanTest {
    private static final int FILES = 9000;
    private static final int WINDOW_FILES = 8192;

    @RegisterExtension
    final Rig rig = new Rig();

    private List<String> names;

    @BeforeEach
    void makeSource() throws IOException {
        names = rig.buildOnce("data", () -> {
            List<String> images = rig.images("data", FILES, 300);
            rig.ok("cd data; echo odd >'a b'; echo odd >$'caf\\xe9'; mkfifo fifo");
            return images;
        });
        Files.write(rig.path("list"), names);
    }

    @Test
    void aPlanStaysAWindowAheadOfItsReaderEvenWithoutACache() throws IOException {
        rig.ok(
                "balefs mount data mnt --cache-size 0; (balefs plan mnt --json <list >report.new; mv report.new report) &>log &");
        Await.until("the window is full", () -> rig.figure("/served/reads_from_source") >= WINDOW_FILES - 1);
        rig.ok("sleep 0.5");
        assertThat(rig.figure("/served/reads_from_source")).isBetween(WINDOW_FILES - 1L, WINDOW_FILES + 100L);

        rig.epoch("mnt", "data", names.subList(0, 1000));
        rig.eventually("test -e report");
        assertThat(rig.json("cat report").required("files").asLong()).isEqualTo(FILES);
        long before = rig.figure("/kernel_requests/read");
        rig.epoch("mnt", "data", names);
        assertThat(rig.figure("/kernel_requests/read") - before).isLessThan(FILES / 20);
    }

    @Test
    void repeatedPathsDoNotMakeAPlanRunAhead() throws IOException {
        rig.ok("balefs mount data mnt --cache-size 0; cat list list list >order; balefs plan mnt <order &>log &");
        Await.until("the window is full", () -> rig.figure("/served/reads_from_source") >= WINDOW_FILES - 1);
        rig.ok("sleep 0.5");
        assertThat(rig.figure("/served/reads_from_source")).isLessThan(WINDOW_FILES + 100);

        rig.ok("for epoch in 1 2 3; do (cd mnt; xargs cat <../list >/dev/null); sleep 1; done");
        rig.eventually("grep '^Read ' log");
    }

    @Test
    void pathsMayComeInManyFormsAndThoseThatAreNoFilesAreReported() throws IOException {
        rig.ok("balefs mount data mnt");
        Rig.Run run = rig.sh("""
                printf '\\xef\\xbb\\xbfclass000/image0000001.jpg\\r\\n\\r\\n"a b"\\ncaf\\xe9\\n%s\\n%s\\nfifo\\nabsent\\n../list' \\
                  "$PWD/data/class000/image0000002.jpg" mnt/class000/image0000003.jpg | balefs plan mnt""");

        assertThat(run.out()).startsWith("Read 5 files ahead");
        assertThat(run.err()).contains("3 listed paths are not files", "fifo", "absent", "../list");
        assertThat(run.status()).isEqualTo(1);
        assertThat(rig.sh("balefs plan data </dev/null").err()).contains("not", "balefs mount");
        assertThat(rig.sh("balefs plan 'mnt/a b' </dev/null").err()).contains("is not a directory");
    }

    @Test
    void aPlanWhoseMountHasGoneSaysSo() throws IOException {
        Rig.Run run = rig.sh("""
                balefs mount data mnt
                { tail -1 list
                  until balefs-in-process status mnt --json | grep -q '"reads_from_source" : 1'; do sleep 0.1; done
                  balefs unmount mnt >/dev/null; head list; } | balefs plan mnt""");

        assertThat(run.err()).contains("has been unmounted").doesNotContain("not files");
    }

    @Test
    void theInstalledPackagePlansASamplersOrderAndChangesNothing() throws IOException {
        rig.ok("""
                mkdir package; cp -r "$PROJECT"/{pyproject.toml,python} package
                /usr/bin/python3 -m pip install -q --no-index --no-build-isolation --target site ./package
                balefs mount data mnt --cache-size 0
                PYTHONPATH=site /usr/bin/python3 "$PROJECT/src/test/python/plans.py" mnt data list""");
        assertThat(rig.figure("/served/reads_from_source")).isGreaterThanOrEqualTo(996);
    }

    @Test
    void fastPythonSparesTheIoctlsAndKeepsOtherPreloads() throws IOException {
        Files.writeString(rig.path("job.py"), """
                import ctypes, os, pty, sys
                isatty = ctypes.CDLL(None).isatty
                for name in open("list").read().split()[:500]:
                    with open("data/" + name, "rb") as file:
                        assert not isatty(file.fileno())
                assert isatty(pty.openpty()[1]) and not isatty(os.pipe()[0]) and not isatty(999)
                print(os.environ["LD_PRELOAD"], file=sys.stderr)
                os.execvp("balefs", ["balefs", "status", "data", "--json"])
                """);
        String run = "LD_PRELOAD=libm.so.6 balefs run data %s -- python3 job.py 2>log";

        JsonNode plain = rig.json(run.formatted(""));
        assertThat(plain.at("/kernel_requests/ioctl").asLong()).isGreaterThanOrEqualTo(500);
        assertThat(rig.ok("grep libm log")).isEqualTo("libm.so.6");

        JsonNode fast = rig.json(run.formatted("--fast-python"));
        assertThat(fast.at("/kernel_requests/ioctl").asLong()).isZero();
        assertThat(rig.ok("grep libm log")).matches("libm.so.6:/.*/libbalefs-isatty.so");
    }
}
