package io.balefs.mount;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class MountSpecTest {
    private static final MountSpec PLAIN = MountSpec.of("/data/images", "/mnt/images");

    @Test
    void aChangedCopyLeavesTheOriginalAlone() {
        List<String> globs = new ArrayList<>(List.of("*.log"));
        MountSpec spec = PLAIN.with(Map.of("live", globs, "ttl", List.of("2m")));
        globs.add("*.tmp");

        assertThat(spec.get(MountOption.LIVE)).containsExactly("*.log");
        assertThat(spec.get(MountOption.TTL)).isEqualTo(Duration.ofMinutes(2));
        assertThat(PLAIN.get(MountOption.TTL)).isEqualTo(Duration.ofSeconds(60));
        assertThatThrownBy(() -> spec.options().clear()).isInstanceOf(UnsupportedOperationException.class);
    }

    @Test
    void wrongOptionsAreRefusedByName() {
        assertThatThrownBy(() -> PLAIN.with(MountOption.TTL, "soon"))
                .hasMessageStartingWith("Invalid value for option '--ttl': 'soon' is not a duration");
        assertThatThrownBy(() -> PLAIN.with(Map.of("tll", List.of("5")))).hasMessage("Unknown mount options: tll");
        assertThatThrownBy(PLAIN.with(MountOption.NO_PACKS, "true").with(MountOption.PACKS, "/packs")::check)
                .hasMessage("--packs and --no-packs contradict each other");
        assertThatThrownBy(PLAIN.with(MountOption.GPU_METRICS, "true")::check)
                .hasMessage("--gpu-metrics needs --metrics HOST:PORT");
        assertThatThrownBy(PLAIN.with(MountOption.LIVE, "/mnt/images")::check)
                .hasMessageStartingWith("Invalid value for option '--live'");
    }

    @Test
    void theNodesOfAJobShareTheCheckRate() {
        MountSpec onTenNodes = new MountSpec("/data", "/data", Map.of("check-rate", List.of("300")), 10);

        assertThat(onTenNodes.vfsSettings().checksPerSecond()).isEqualTo(10);
    }

    @Test
    void aSuccessorGetsEveryMountAsItWas() throws IOException {
        MountSpec odd = new MountSpec(
                "/data/a=b --mount=3",
                "/mnt/\n",
                Map.of("live", List.of("--x", "y=z"), "writable", List.of("true")),
                4);
        SuccessorState state = new SuccessorState(
                List.of(
                        new SuccessorState.SavedMount(2, odd, "0:51", "slot-0", false),
                        new SuccessorState.SavedMount(5, PLAIN, "0:52", null, true)),
                new SuccessorState.JobOutputs("/results/job.json", "/report.json", true));

        assertThat(SuccessorState.parse(state.toWords())).isEqualTo(state);
    }

    @Test
    void theWordsOfTheFirstReleaseAreUnderstood() throws IOException {
        String words =
                "--source=/data --mountpoint=/mnt --device=0:44 --slot=ab-0 --result=/r.json --cache-dir=/cache --cache-size=1048576"
                        + " --no-packs=false --freshness=strict --ttl=1.500000000 --check-rate=50.000000000 --fetch-ahead=8"
                        + " --allow-other=true --writable=true --metrics=localhost:9464 --live=a --live=b";

        SuccessorState state = SuccessorState.parse(List.of(words.split(" ", -1)));

        assertThat(state.job().resultFile()).isEqualTo("/r.json");
        assertThat(state.mounts()).singleElement().satisfies(mount -> {
            assertThat(mount.id()).isZero();
            assertThat(mount.slot()).isEqualTo("ab-0");
            assertThat(mount.standalone()).isNull();
            assertThat(mount.spec().get(MountOption.CACHE_SIZE)).contains(1L << 20);
            assertThat(mount.spec().get(MountOption.NO_PACKS)).isFalse();
            assertThat(mount.spec().get(MountOption.WRITABLE)).isTrue();
            assertThat(mount.spec().get(MountOption.FRESHNESS)).isEqualTo(Freshness.STRICT);
            assertThat(mount.spec().get(MountOption.TTL)).isEqualTo(Duration.ofMillis(1500));
            assertThat(mount.spec().get(MountOption.LIVE)).containsExactly("a", "b");
        });
    }

    @Test
    void optionsDoNotUseTheKeysOfASuccessorsState() {
        assertThat(MountOption.all())
                .extracting(MountOption::name)
                .doesNotHaveDuplicates()
                .doesNotContain("mount", "result", "source", "mountpoint", "device", "slot", "alone", "nodes");
    }
}
