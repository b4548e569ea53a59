package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.balefs.util.Await;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What a job's epochs cost once the kernel is filled ahead and holds names on lease. */
final class FillTest {
    private static final int FILES = 4000;

    /** Reads the files in the list, slowly enough for filling to get ahead on any machine. */
    private static final String PACED_EPOCH = """
            python3 -c 'import sys, time
            for name in open("list").read().split()[:int(sys.argv[2])]:
                assert open(sys.argv[1] + "/" + name, "rb").read() == open("server/data/" + name, "rb").read()
                time.sleep(0.0003)' \
            """;

    @RegisterExtension
    final Rig rig = new Rig();

    private List<String> names;

    @BeforeEach
    void packASource() throws IOException {
        names = rig.buildOnce("server/data", () -> rig.images("server/data", FILES, 12_000));
        rig.simulate();
        Files.write(rig.path("list"), names);
        rig.ok("balefs-in-process pack shared/data");
    }

    @ParameterizedTest
    @ValueSource(strings = {"", OldKernel.IMITATE})
    void aJobsFilesArePutIntoTheKernelAndKeptInMemoryOnce(String kernel) throws IOException {
        rig.ok(kernel + "balefs mount shared/data mnt; " + PACED_EPOCH + "mnt " + FILES);

        assertThat(rig.figure("/served/files_filled")).isGreaterThan(FILES / 2);
        long stagedBytes = rig.figure("/cache/used_bytes");
        Await.until(
                "most staged pages have left memory",
                () -> rig.ok("fincore --bytes --noheadings --output RES cache/balefs/data-v1/*.seg")
                                .lines()
                                .mapToLong(line -> Long.parseLong(line.strip()))
                                .sum()
                        < stagedBytes / 3);
        rig.epoch("mnt", "server/data", names);
        assertThat(rig.warnings()).isEmpty();
    }

    @Test
    void aJobInItsOwnNamespaceIsFilledToo() throws IOException {
        Files.writeString(rig.path("job"), PACED_EPOCH + "shared/data " + FILES + "; balefs status shared/data --json");
        assertThat(rig.json("balefs run shared/data -- sh job")
                        .requiredAt("/served/files_filled")
                        .asLong())
                .isGreaterThan(FILES / 2);
    }

    /** The helpers are stopped, as if they were waiting for answers, and must not keep the connection open meanwhile. */
    @Test
    void readersFailAndDoNotHangIfTheDaemonAndItsSupervisorAreKilledDuringAFill() throws IOException {
        rig.ok("balefs mount shared/data mnt");
        String processes = rig.processes();
        String error = rig.ok(PACED_EPOCH + "mnt 1500; helpers=$(pgrep -P " + rig.figure("/pid") + " balefs-helper)\n"
                + """
                trap 'kill -CONT $helpers' EXIT
                sleep 0.5; kill -STOP $helpers; kill -9 %s
                timeout 20 stat mnt/absent 2>&1 || true""".formatted(processes));
        assertThat(error).containsAnyOf("not connected", "abort");
    }

    @Test
    void aLightReaderFillsNothing() throws IOException {
        rig.ok("balefs mount shared/data mnt; " + PACED_EPOCH + "mnt 100");
        assertThat(rig.figure("/served/files_filled")).isZero();
    }

    @Test
    void aJobWhoseMemoryLimitIsTooLowFillsNothing() throws IOException {
        Rig.requireRoot();
        boolean version1 = Files.isDirectory(Path.of("/sys/fs/cgroup/memory"));
        String group =
                "/sys/fs/cgroup/" + (version1 ? "memory/" : "") + rig.path("").getFileName();
        String limit = group + (version1 ? "/memory.limit_in_bytes" : "/memory.max");
        try {
            assumeTrue(rig.sh("mkdir " + group + "; echo 48M >" + limit).status() == 0, "needs a memory cgroup");
            rig.ok("balefs mount shared/data mnt; (echo 0 >" + group + "/cgroup.procs; " + PACED_EPOCH + "mnt 2000)");
        } finally {
            rig.sh("rmdir " + group);
        }
        assertThat(rig.figure("/served/files_filled")).isZero();
    }

    @ParameterizedTest
    @ValueSource(strings = {"", OldKernel.IMITATE})
    void namesOnLeaseOutlastTheTtlButNotAChangeOrACrash(String kernel) throws IOException {
        rig.ok(kernel + "balefs mount shared/data mnt --ttl 2s");
        Await.until("an epoch after the TTL needs few lookups", () -> {
            rig.epoch("mnt", "server/data", names);
            long before = rig.figure("/kernel_requests/lookup");
            rig.ok("sleep 2.1");
            rig.epoch("mnt", "server/data", names);
            return rig.figure("/kernel_requests/lookup") - before < FILES / 20;
        });
        assertThat(rig.ok("balefs-in-process status mnt")).contains("leases", "a full rotation over 4,0");

        // From inside a directory, no lookup of that directory is sent.
        rig.ok("""
                mv server/data/class000 server/data/old; cp -r server/data/class001 server/data/class000
                rm -r server/data/class002/*0.jpg; expected=$(ls server/data/class002 | wc -l)
                ls mnt/class002 >before; cd mnt/class002; sleep 2.2
                test "$(xargs <../../before stat -c %n 2>/dev/null | wc -l)" = "$expected"
                cd ../..; diff -r mnt/class000 server/data/class000""");
        String daemon = Long.toString(rig.figure("/pid"));
        assertThat(rig.ok("ls server/data/class003 >before; cd mnt/class003; rm ../../server/data/class003/*; kill -9 "
                        + daemon + "; sleep 3; xargs <../../before stat -c %n 2>/dev/null || true"))
                .isEmpty();
    }
}
