package io.balefs.measure.probe;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.balefs.sys.MountEntry;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CountersTest {
    @Test
    void nfsCountersAreThoseOfTheMountAndMayExceedALong() throws IOException {
        String stats = """
                device a:/x mounted on /other with fstype nfs statvers=1.1
                \tbytes:\t1 1 1 1 1 1 1 1
                \t     LOOKUP: 77 0 0 0 0 0 0 0
                device a:/y mounted on /my\\040data with fstype nfs4 statvers=1.1
                \tbytes:\t9 9 0 0 18446743919241604546 6 0 0
                \txprt:\ttcp 1 2 3 4 5 6 7 8 9 10
                \tper-op statistics
                \t       READ: 50 50 0 0 0 0 0 999 0
                \tOPEN_NOATTR: 3 3 0 0 0 0 0 1500 0
                \t    GETATTR: 4 4 0 0 0 0 0 500
                device proc mounted on /proc with fstype proc
                """;
        assertThat(NfsCounters.parse(stats, "/my data"))
                .isEqualTo(new StorageLoad(7.0, 2.0, 3.0, 1.8446743919241605e19, 6.0));
        assertThat(NfsCounters.parse(stats, "/other").opens()).isNull();
        assertThatThrownBy(() -> NfsCounters.parse(stats, "/proc")).isInstanceOf(UserError.class);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "mgs:/scratch",
                "10.0.0.1@o2ib:/scratch/",
                "10.0.0.1@tcp,10.0.1.1@tcp1:10.0.0.2@tcp:/scratch/projects/vision",
                "2001:db8::1@tcp:/scratch/odd:/name"
            })
    void aLustreFilesystemIsNamedAfterItsServersAndBeforeAnySubdirectory(String source) {
        assertThat(LustreMount.nameOf(new MountEntry("", "/", "/mnt", "lustre", source, "rw")))
                .isEqualTo("scratch");
    }

    @Test
    void lustreCountersThatCannotBeReadAreMissing(@TempDir Path root) throws IOException {
        List<String> roots = List.of(root + "/absent", root.toString());
        assertThatThrownBy(() -> LustreCounters.read(roots, "fs")).hasMessageContaining("needs root");
        Files.writeString(
                Files.createDirectories(root.resolve("llite/fs-00ff")).resolve("stats"),
                "snapshot_time 1.2 secs.nsecs\nopen   5 samples [regs]\nread_bytes 2 samples [bytes] 1 9 10\n");
        assertThat(LustreCounters.read(roots, "fs")).isEqualTo(new StorageLoad(null, null, 5.0, 10.0, 0.0));
        Files.writeString(
                Files.createDirectories(root.resolve("mdc/fs-MDT0000-mdc-00ff")).resolve("stats"),
                "req_waittime 8 samples [usec] 1 2 500000 7\n");
        assertThat(LustreCounters.read(roots, "fs")).isEqualTo(new StorageLoad(8.0, 0.5, 5.0, 10.0, 0.0));
    }

    @Test
    void lustresCallsStandInForItsRequestsOnlyWhereThoseCannotBeRead(@TempDir Path root) throws IOException {
        List<String> roots = List.of(root + "/debugfs", root + "/proc");
        for (String client : List.of("fs-MDT0000-mdc-00ff", "fs-MDT0001-mdc-00ff", "other-MDT0000-mdc-00aa")) {
            Files.writeString(
                    Files.createDirectories(root.resolve("proc/mdc/" + client)).resolve("md_stats"),
                    "close 3 samples [reqs]\nintent_lock 7 samples [reqs]\nrevalidate_lock 90 samples [reqs]\n");
        }
        assertThat(LustreCounters.read(roots, "fs"))
                .isEqualTo(new StorageLoad(20.0, null, null, null, null))
                .matches(StorageLoad::countsCalls);

        Files.writeString(
                Files.createDirectories(root.resolve("debugfs/mdc/fs-MDT0000-mdc-00ff"))
                        .resolve("stats"),
                "req_waittime 8 samples [usec] 1 2 500000 7\n");
        assertThat(LustreCounters.read(roots, "fs"))
                .isEqualTo(new StorageLoad(8.0, 0.5, null, null, null))
                .matches(load -> !load.countsCalls());
    }

    @Test
    void realSamplesOfLustre217GiveTheirKnownValues() throws IOException {
        String calls = Files.readString(Samples.find("counters/lustre-2.17-mdc-md_stats.txt"));
        assertThat(LustreCounters.parse(calls).get("intent_lock").count()).isEqualTo(12_957 + 7_453);
        assertThat(LustreCounters.countCalls(calls)).isEqualTo(18_290 + 9_068);
        String operations = Files.readString(Samples.find("counters/lustre-2.17-llite-stats.txt"));
        assertThat(LustreCounters.parse(operations).get("open").count()).isEqualTo(225);
    }

    @Test
    void realSamplesGiveTheirKnownValues() throws IOException {
        StorageLoad nfs = NfsCounters.parse(Files.readString(Samples.find("counters/mountstats-nfs42.txt")), "/n4");
        assertThat(nfs.opens()).isEqualTo(2000);
        assertThat(nfs.metadataRequests()).isBetween(4000.0, 4100.0);
        LustreCounters.Counter opens = LustreCounters.parse(
                        Files.readString(Samples.find("counters/lustre-2.14-llite-lctl.txt")))
                .get("open");
        assertThat(opens.count()).isEqualTo(35_955_554);
        assertThat(opens.sum() / opens.count()).isCloseTo(94.4, within(0.05));
        assertThat(LustreCounters.parse(Files.readString(Samples.find("counters/lustre-old-llite-stats.txt")))
                        .get("open")
                        .sum())
                .isZero();
        assertThat(LustreCounters.parse(Files.readString(Samples.find("counters/lustre-old-mdc-stats.txt")))
                        .get("req_waittime")
                        .count())
                .isEqualTo(7604);
    }
}
