package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.source.SourcePath;
import io.balefs.util.Await;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Checks that a group shares. The members run in one process, and their time is one fake clock's. */
final class SharedChecksTest {
    private static final int DIRECTORIES = 200;

    @RegisterExtension
    final TestDataset data = new TestDataset();

    private List<FakeKernel> nodes;

    private void start(int directories, int filesInEach, MountSpec options) throws IOException {
        for (int i = 0; i < directories; i++) {
            data.writeFiles("d" + i, filesInEach);
        }
        data.pack();
        nodes = data.group(3, options);
    }

    /** Has each node look at every directory, and returns how often the source was asked about one. */
    private long checksOfDirectories() throws IOException {
        long checks = 0;
        for (FakeKernel node : nodes) {
            for (int i = 0; i < DIRECTORIES; i++) {
                node.find("d" + i);
            }
        }
        for (FakeKernel node : nodes) {
            checks += node.source.takeCalls().stream()
                    .filter(call -> call.matches("STAT d\\d+"))
                    .count();
        }
        return checks;
    }

    @Test
    void aDirectoryIsCheckedAboutOnceATtlForTheWholeGroup() throws IOException {
        start(DIRECTORIES, 1, data.inCluster(Freshness.AUTO));
        // Without the group there would be three checks of each. A quarter more are the members' own audits.
        assertThat(checksOfDirectories()).isBetween((long) DIRECTORIES, DIRECTORIES * 3L / 2);
        data.clock.advance(TestDataset.TTL.plusSeconds(1));
        assertThat(checksOfDirectories()).isBetween((long) DIRECTORIES, DIRECTORIES * 3L / 2);
    }

    @Test
    void strictFreshnessAsksTheSourceItself() throws IOException {
        start(DIRECTORIES, 1, data.inCluster(Freshness.STRICT));
        assertThat(checksOfDirectories()).isEqualTo(3L * DIRECTORIES);
    }

    @Test
    void timeoutsDoNotAddUp() throws IOException {
        start(20, 1, data.inCluster(Freshness.AUTO));
        for (int i = 0; i < 20; i++) {
            nodes.get(0).find("d" + i);
        }
        TestDataset.tick();
        for (int i = 0; i < 20; i++) {
            Files.delete(data.path("d" + i + "/f0"));
        }
        data.clock.advance(TestDataset.TTL.dividedBy(3));
        long confirmed = 0;
        for (int i = 0; i < 20; i++) {
            Entry stale = nodes.get(1).find("d" + i + "/f0");
            if (stale.exists()) {
                confirmed++;
                assertThat(stale.nameTtlNanos()).isLessThanOrEqualTo(TestDataset.TTL.toNanos() * 2 / 3);
            }
        }
        assertThat(confirmed).isPositive();
        data.clock.advance(TestDataset.TTL.multipliedBy(2).dividedBy(3));
        for (int i = 0; i < 20; i++) {
            assertThat(nodes.get(1).find("d" + i + "/f0").exists()).isFalse();
        }
    }

    @Test
    void aNewMountSeesTheSourceAsItIsNow() throws IOException {
        start(20, 1, data.inCluster(Freshness.AUTO));
        for (int i = 0; i < 20; i++) {
            nodes.get(0).find("d" + i);
            data.write("d" + i + "/new", "new");
        }
        data.clock.advance(Duration.ofSeconds(1));
        FakeKernel late = data.mountOnNode(3, data.inCluster(Freshness.AUTO));
        TestDataset.awaitMembers(List.of(late), 4);
        for (int i = 0; i < 20; i++) {
            assertThat(late.text("d" + i + "/new")).isEqualTo("new");
        }
    }

    @Test
    void aNodeWhosePeersHaveGoneChecksForItself() throws IOException {
        start(10, 1, data.inCluster(Freshness.AUTO));
        for (int i = 0; i < 10; i++) {
            nodes.get(0).find("d" + i + "/f0");
            data.write("d" + i + "/new", "new");
        }
        data.unmount(nodes.get(1));
        data.unmount(nodes.get(2));
        data.clock.advance(TestDataset.TTL);
        for (int i = 0; i < 10; i++) {
            assertThat(nodes.get(0).text("d" + i + "/new")).isEqualTo("new");
        }
    }

    @Test
    void whatOneMemberFindsOrRefreshesReachesAll() throws IOException {
        start(3, 2, data.inCluster(Freshness.AUTO));
        FakeKernel finder = data.mountOnNode(3, data.inCluster(Freshness.STRICT));
        TestDataset.awaitMembers(List.of(finder, nodes.get(0), nodes.get(1), nodes.get(2)), 4);
        // The last node has not used any directory yet, and would take the pack's word for the files.
        for (FakeKernel node : nodes.subList(0, 2)) {
            assertThat(node.text("d0/f0") + node.text("d1/f0")).isEqualTo("d0/f0d1/f0");
        }
        data.write("d0/f0", "edited");
        assertThat(finder.text("d0/f0")).isEqualTo("edited");
        awaitEverywhere("d0/f0", "edited");
        assertThat(nodes.get(0).droppedNames).contains("f0");

        data.write("d1/f0", "refreshed");
        assertThat(nodes.get(0).mount().vfs().refresh(SourcePath.of("d1"))).isTrue();
        awaitEverywhere("d1/f0", "refreshed");
    }

    @Test
    void aFrozenMemberWaitsForARefreshAndASampledMemberDoesNotTakeAChangedDirectoryFromThePack() throws IOException {
        data.writeFiles("d0", 2);
        data.writeFiles("d1", 1);
        data.pack();
        FakeKernel finder = data.mountOnNode(0, data.inCluster(Freshness.STRICT));
        FakeKernel frozen = data.mountOnNode(1, data.inCluster(Freshness.FROZEN));
        FakeKernel sampled = data.mountOnNode(2, data.inCluster(Freshness.SAMPLED));
        TestDataset.awaitMembers(List.of(finder, frozen, sampled), 3);
        finder.find("d0/f0");
        assertThat(frozen.text("d0/f0")).isEqualTo("d0/f0");
        TestDataset.tick();
        Files.delete(data.path("d0/f0"));
        data.clock.advance(TestDataset.TTL);
        assertThat(finder.find("d0/f0").exists()).isFalse();
        Await.until(
                "the sampled member has looked",
                () -> sampled.source.takeCalls().contains("STAT d0"));

        finder.mount().vfs().refresh(SourcePath.of("d1"));
        Await.until(
                "the frozen member has heard of both",
                () -> frozen.source.takeCalls().contains("STAT d1"));
        assertThat(frozen.text("d0/f0")).isEqualTo("d0/f0");
    }

    @Test
    void aBurstOfWritesToOneFileCostsAnotherMemberOneCheck() throws IOException {
        data.writeFiles("d0", 1);
        data.pack();
        FakeKernel member = data.mountOnNode(0, data.inCluster(Freshness.AUTO).with(MountOption.CLUSTER));
        member.text("d0/f0");
        member.source.takeCalls();
        data.clock.stopRunningAhead();
        for (int write = 0; write < 5; write++) {
            data.write("d0/f0", "line " + write);
            member.mount().vfs().groupView().hear(new Change(Change.Kind.EDITED, SourcePath.of("d0/f0")));
        }
        assertThat(member.source.takeCalls())
                .filteredOn(call -> call.startsWith("STAT"))
                .containsOnlyOnce("STAT d0/f0")
                .doesNotContain("STAT d0");
        assertThat(member.text("d0/f0")).isEqualTo("line 4");
    }

    private void awaitEverywhere(String file, String text) throws IOException {
        for (FakeKernel node : nodes) {
            Await.until(file + " reads " + text, () -> node.text(file).equals(text));
        }
    }

    @Test
    void theSweepIsDividedAmongTheMembersThatSweep() throws IOException {
        start(1, 600, data.inCluster(Freshness.AUTO).with(MountOption.CHECK_RATE, "30"));
        List<FakeKernel> busy = nodes.subList(0, 2);
        runJob(busy, 1);
        Await.until("the members have heard of each other", () -> {
            runJob(busy, 1);
            return busy.stream()
                    .allMatch(node -> node.mount().cluster().checks().share().slices() == 2);
        });
        nodes.forEach(node -> node.source.takeCalls());
        runJob(busy, 30);
        List<List<String>> swept = busy.stream()
                .map(node -> node.source.takeCalls().stream()
                        .filter(call -> call.startsWith("STAT d0/f"))
                        .toList())
                .toList();
        // The rate of 30 requests is 10 checks a second, for the group as for a single node.
        assertThat(swept.get(0).size() + swept.get(1).size()).isBetween(250, 310);
        assertThat(swept.get(0)).doesNotContainAnyElementsOf(swept.get(1));
        assertThat(nodes.get(2).source.takeCalls()).noneMatch(call -> call.startsWith("STAT d0/f"));
    }

    private void runJob(List<FakeKernel> busy, int seconds) throws IOException {
        for (int step = 0; step < 2 * seconds; step++) {
            data.clock.advance(Duration.ofMillis(500));
            for (FakeKernel node : busy) {
                for (int file = 0; file < 600; file++) {
                    node.resolve("d0/f" + file);
                }
                node.awaitBackgroundWork();
            }
        }
    }
}
