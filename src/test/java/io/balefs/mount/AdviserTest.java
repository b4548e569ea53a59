package io.balefs.mount;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.control.Status;
import io.balefs.util.Json;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The rules for cases that depend on time or on a second node. AdviceTest has the others, through real mounts. */
final class AdviserTest {
    private static final Adviser.Evidence PLAIN = new Adviser.Evidence(Map.of(), 10, 0, true);

    /** The status of a mount that has served 10,000 files in 10 seconds. A single pack is that of the whole source. */
    private static Status status(long opens, long ioctls, int packs, String autoPack) throws IOException {
        return Json.MAPPER.readValue(
                """
                {"source": "/my data", "mountpoint": "/my data", "freshness": "auto", "uptime_seconds": 10, "warnings": [],
                 "cache": {"limit_bytes": 1000}, "served": {"files_served": 10000},
                 "source_load": {"metadata_requests": %d, "calls": {"open": %<d}},
                 "kernel_requests": {"read": 10000, "ioctl": %d}, "packs_used": {"count": %d}, "auto_pack": %s, "pack": %s}
                """.formatted(opens, ioctls, packs, autoPack, packs == 1 ? "{}" : "null"), Status.class);
    }

    @ParameterizedTest
    @CsvSource({"9000, none", "50000, python_ioctl"})
    void ioctlsMatterOnlyWhenTheyAreMostOfTheWork(long ioctls, String kind) throws IOException {
        Status.Advice advice = Adviser.forMount(status(5, ioctls, 1, "null"), PLAIN);

        assertThat(advice == null ? "none" : advice.kind()).isEqualTo(kind);
    }

    @ParameterizedTest
    @CsvSource({
        "packing, 0, has packed 40 files so far",
        "elsewhere, 0, Another mount is making one",
        "failed, 0, failed: the disk is full",
        "published, 1, Later jobs have that pack"
    })
    void underAutoPackTheUserIsNotToldToPack(String state, int packs, String words) throws IOException {
        String autoPack = "{\"state\": \"" + state + "\", \"files_done\": 40, \"detail\": \"the disk is full\"}";

        assertThat(Adviser.forMount(status(10_000, 0, packs, autoPack), PLAIN).message())
                .contains(words)
                .doesNotContain("Run balefs pack");
    }

    @Test
    void aJobGetsTheMostUsefulAdviceOfItsMounts() throws IOException {
        Status slowPython = status(5, 50_000, 1, "null");
        Status unpacked = status(10_000, 50_000, 0, "null");
        List<Status> mounts = List.of(
                slowPython.withAdvice(Adviser.forMount(slowPython, PLAIN)),
                unpacked.withAdvice(Adviser.forMount(unpacked, PLAIN)));

        assertThat(Adviser.forJob(mounts, mount -> true, false).message()).contains("Run balefs pack '/my data' once");
    }

    @Test
    void thePacksOfSomeSubdirectoriesDoNotHideTheLackOfOthers() throws IOException {
        assertThat(Adviser.forMount(status(5000, 0, 2, "null"), PLAIN).message())
                .startsWith("only parts of /my data");
        assertThat(Adviser.forMount(status(4000, 0, 1000, "null"), PLAIN)).isNull();
    }

    @Test
    void aLinkedDirectoryIsNotToBePackedByItsOwnPath() throws IOException {
        Status unpacked = status(10_000, 0, 0, "null");
        List<Status> mounts = List.of(unpacked.withAdvice(Adviser.forMount(unpacked, PLAIN)));

        assertThat(Adviser.forJob(mounts, mount -> false, false).message())
                .contains("pack --follow-links")
                .doesNotContain("pack '/my");
    }

    @Test
    void aStrayLinkAmongManyFilesIsNoReason() throws IOException {
        Adviser.Evidence oneLink = new Adviser.Evidence(Map.of("/elsewhere", 1L), 10, 0, true);

        assertThat(Adviser.forMount(status(5, 0, 1, "null"), oneLink)).isNull();
    }

    @ParameterizedTest
    @CsvSource({
        "1, null, none",
        "8, null, no_cluster",
        "8, {\"most_members\": 8}, none",
        "8, {\"most_members\": 1}, no_cluster"
    })
    void aJobOnSeveralNodesIsToldOfTheCluster(int nodes, String cluster, String kind) throws IOException {
        Status status = Json.MAPPER.readValue("""
        {"source": "/data", "freshness": "auto", "cache": {}, "served": {"files_served": 10000}, "pack": {},
         "source_load": {"bytes_read": 1000000, "calls": {}}, "kernel_requests": {}, "checks": {"nodes": %d}, "cluster": %s}
        """.formatted(nodes, cluster), Status.class);
        Status.Advice advice = Adviser.forMount(status, PLAIN);
        assertThat(advice == null ? "none" : advice.kind()).isEqualTo(kind);
    }
}
