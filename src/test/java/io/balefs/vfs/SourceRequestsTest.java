package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.mount.MountOption;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.util.Await;
import io.balefs.util.Subprocess;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What a mount asks of the source, and who waits for the answers. Time is the fake clock's. */
final class SourceRequestsTest {
    private static final Duration CONGESTED = Duration.ofMillis(20);

    /** The default, which allows a burst of 200 checks and then about 17 a second. */
    private static final int CHECK_RATE = 50;

    @RegisterExtension
    final TestDataset data = new TestDataset();

    private FakeKernel mount(int checkRate, int fetchAhead) throws IOException {
        return data.mount(
                InProcessMount.settings(Freshness.AUTO, TestDataset.TTL, checkRate)
                        .with(MountOption.FETCH_AHEAD, "" + fetchAhead),
                OptionalLong.empty());
    }

    private static long count(List<String> calls, String prefix) {
        return calls.stream().filter(call -> call.startsWith(prefix)).count();
    }

    @Test
    void aListingNeverWaitsForACheck() throws IOException {
        data.writeFiles("d", 1000);
        data.pack();
        FakeKernel kernel = mount(CHECK_RATE, 0);
        long directory = kernel.find("d").id();
        Map<String, Entry> listed = kernel.list(directory, 50);
        assertThat(kernel.mount().vfs().stats().checks().awaited()).isZero();
        assertThat(listed.values().stream().filter(Objects::nonNull).count()).isEqualTo(800);
    }

    @Test
    void anEpochOnACongestedServerWaitsForAQuarterOfASecondOfChecks() throws IOException {
        List<String> files = data.writeFiles("d", 1000);
        data.pack();
        FakeKernel kernel = mount(CHECK_RATE, 0);
        kernel.source.duringEachCall(() -> data.clock.advance(CONGESTED));
        for (String file : files) {
            kernel.find(file);
        }
        assertThat(kernel.mount().vfs().stats().checks().awaited()).isBetween(12L, 14L);
    }

    @Test
    void aPersonAtAShellGetsExactAnswersFromACongestedServer() throws IOException {
        List<String> files = data.writeFiles("d", 100);
        data.pack();
        FakeKernel kernel = mount(CHECK_RATE, 0);
        kernel.source.duringEachCall(() -> data.clock.advance(Duration.ofMillis(400)));
        assertThat(kernel.list(kernel.find("d").id(), 50).values()).containsOnlyNulls();
        for (String file : files.subList(0, 5)) {
            data.clock.advance(Duration.ofSeconds(2));
            kernel.find(file);
        }
        data.write("d/f50", "edited");
        data.clock.advance(Duration.ofSeconds(2));
        assertThat(kernel.text("d/f50")).isEqualTo("edited");
    }

    @Test
    void underLoadEditsAreFoundInTheBackground() throws IOException {
        List<String> files = data.writeFiles("d", 1000);
        data.pack();
        FakeKernel kernel = mount(CHECK_RATE, 0);
        for (String file : files.subList(0, 300)) {
            kernel.find(file);
        }
        long awaited = kernel.mount().vfs().stats().checks().awaited();
        TestDataset.tick();
        for (String file : files) {
            Files.writeString(data.path(file), "edited");
        }
        for (String file : files.subList(300, 1000)) {
            data.clock.advance(Duration.ofMillis(12));
            kernel.find(file);
        }
        Await.until("a name is dropped", () -> !kernel.droppedNames.isEmpty());
        assertThat(kernel.mount().vfs().stats().checks().awaited()).isEqualTo(awaited);
        assertThat(kernel.text("d/f400")).isEqualTo("edited");
    }

    @Test
    void theMountsOfANodeShareOneBudget() throws IOException {
        List<String> files = data.writeFiles("d", 300);
        data.pack();
        for (int others = 0; others < 3; others++) {
            mount(CHECK_RATE, 0);
        }
        FakeKernel fourth = mount(CHECK_RATE, 0);
        for (String file : files) {
            fourth.find(file);
        }
        assertThat(fourth.mount().vfs().stats().checks().awaited()).isEqualTo(50);
    }

    @ParameterizedTest
    @ValueSource(strings = {"listed", "unlisted", "stale pack"})
    void aFirstReadTakesOneOpenAndNoStatByName(String state) throws IOException {
        List<String> files = data.writeFiles("d", 300);
        if (state.equals("stale pack")) {
            data.pack();
            TestDataset.tick();
            assertThat(Subprocess.run(
                                    List.of("chmod", "-R", "u+r", data.path("").toString()))
                            .succeeded())
                    .isTrue();
        }
        FakeKernel kernel = mount(0, 0);
        if (state.equals("listed")) {
            kernel.list(kernel.find("d").id(), 50);
        }
        for (String file : files.subList(0, 100)) {
            assertThat(kernel.text(file)).isEqualTo(file);
        }
        for (String file : files.subList(100, 300)) {
            kernel.source.takeCalls();
            assertThat(kernel.text(file)).isEqualTo(file);
            List<String> calls = kernel.source.takeCalls();
            assertThat(calls)
                    .startsWith("OPEN " + file)
                    .containsOnlyOnce("OPEN " + file)
                    .doesNotContain("STAT " + file);
        }
        assertThat(kernel.mount().warnings().contains("pack_stale")).isEqualTo(state.equals("stale pack"));
    }

    @Test
    void aWalkThatReadsNothingOpensNothing() throws IOException {
        List<String> files = data.writeFiles("d", 100);
        FakeKernel kernel = mount(0, 0);
        kernel.list(kernel.find("d").id(), 50);
        for (String file : files) {
            kernel.find(file);
        }
        assertThat(count(kernel.source.takeCalls(), "OPEN d/")).isZero();
    }

    @Test
    void aLookupNeverOpensWhatIsNotKnownAsARegularFile() throws IOException {
        List<String> files = data.writeFiles("d", 100);
        assertThat(Subprocess.run(List.of("mkfifo", data.path("d/pipe").toString()))
                        .succeeded())
                .isTrue();
        FakeKernel kernel = mount(0, 0);
        for (String file : files) {
            kernel.text(file);
        }
        kernel.source.takeCalls();
        assertThat(kernel.find("d/pipe").attributes().type()).isEqualTo(Attributes.FIFO);
        assertThat(kernel.source.takeCalls()).containsExactly("STAT d/pipe");
    }

    @Test
    void theWarningAboutAStalePackEndsWithTheNextPack() throws IOException {
        List<String> files = data.writeFiles("d", 40);
        data.pack();
        data.write("d/added", "");
        FakeKernel kernel = mount(0, 0);
        for (String file : files) {
            kernel.find(file);
        }
        assertThat(kernel.mount().warnings()).containsExactly("pack_stale");
        data.pack();
        kernel.mount().vfs().switchToNewPack();
        assertThat(kernel.mount().warnings()).isEmpty();
    }

    @Test
    void prefetchingOpensLittleMoreThanTheJobReads() throws IOException {
        List<String> files = new ArrayList<>(data.writeFiles("d", 4000));
        Collections.shuffle(files, new Random(1));
        FakeKernel kernel = mount(0, 8);
        for (String file : files.subList(0, 400)) {
            kernel.text(file);
        }
        Await.until(
                "100 files are prefetched", () -> kernel.mount().vfs().stats().filesFetchedAhead() >= 100);
        data.unmount(kernel);
        assertThat(count(kernel.source.takeCalls(), "OPEN d/")).isLessThanOrEqualTo(400 + 400 / 4 + 64 + 32);
    }

    @Test
    void aLookupThatMayNotOpenAFileStillGetsItsAttributes() throws IOException {
        List<String> files = data.writeFiles("d", 100);
        FakeKernel kernel = mount(0, 0);
        for (String file : files.subList(0, 99)) {
            kernel.text(file);
        }
        kernel.source.fail(Call.OPEN, "d/f99", Errno.EACCES, Errno.EACCES);
        assertThat(kernel.find("d/f99").size()).isEqualTo(5);
        assertThatThrownBy(() -> kernel.text("d/f99")).hasMessageContaining("Permission denied");
    }
}
