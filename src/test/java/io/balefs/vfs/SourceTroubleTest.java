package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.source.FaultLogger;
import io.balefs.source.PosixSource;
import io.balefs.source.RootListener;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.Await;
import io.balefs.util.Subprocess;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.KernelCache;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Single calls to the source that fail, or whose answers are overtaken by a change. */
final class SourceTroubleTest {
    @RegisterExtension
    final TestDataset data = new TestDataset();

    @Test
    void aDirectoryThatTheKernelHoldsKeepsItsNameThroughAFaultSoThatMountsOnItStay() throws IOException {
        data.write("held/file", "");
        data.write("other/file", "");
        FakeKernel kernel = data.mount(Freshness.STRICT);
        long held = kernel.find("held").id();
        data.clock.advance(TestDataset.TTL);
        kernel.source.failAll(Errno.EIO);

        Entry entry = kernel.lookup(Vfs.ROOT, "held");

        assertThat(List.of(entry.id(), entry.nameTtlNanos(), entry.attributesTtlNanos()))
                .containsExactly(held, 0L, 0L);
        assertThatThrownBy(() -> kernel.getattr(held)).hasMessage("Input/output error");
        assertThatThrownBy(() -> kernel.lookup(held, "file")).hasMessage("Input/output error");
        assertThatThrownBy(() -> kernel.lookup(Vfs.ROOT, "other")).hasMessage("Input/output error");
    }

    @Test
    void aListingThatBeganBeforeAChangeIsNotServedAfterIt() throws IOException {
        data.write("d/first", "");
        FakeKernel kernel = data.mount(Freshness.AUTO);
        long directory = kernel.find("d").id();
        FakeSource.Gate slowListing = kernel.source.hold(Call.LIST, "d");
        Future<Map<String, Entry>> early = TestDataset.inBackground(() -> kernel.list(directory, 10));
        slowListing.awaitCall();
        data.write("d/added", "");
        data.clock.advance(TestDataset.TTL);
        Future<Map<String, Entry>> late = TestDataset.inBackground(() -> kernel.list(directory, 10));
        Await.until("the later listing ends", late::isDone);
        slowListing.open();
        assertThat(Threads.await(late)).containsKeys("first", "added");
        assertThat(Threads.await(early)).as("the kernel would keep this reply").containsKeys("first", "added");
        assertThat(kernel.list(directory, 1)).containsOnlyKeys(".", "..", "first", "added");
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "file"})
    void aLookupThatBeganBeforeARefreshDoesNotGiveTheOlderAnswer(String refreshed) throws IOException {
        data.write("file", "old");
        FakeKernel kernel = data.mount(Freshness.FROZEN);
        FakeSource.Gate slowStat = kernel.source.hold(Call.STAT, "file");
        Future<Entry> early = TestDataset.inBackground(() -> kernel.find("file"));
        slowStat.awaitCall();
        data.write("file", "newer");
        Future<Boolean> refresh =
                TestDataset.inBackground(() -> kernel.mount().vfs().refresh(SourcePath.of(refreshed)));
        Await.until("the refresh ends", refresh::isDone);
        slowStat.open();
        assertThat(Threads.await(early).size()).isEqualTo(5);
        assertThat(kernel.text("file")).isEqualTo("newer");
    }

    @ParameterizedTest
    @CsvSource({"., true", "d, true", "d, false", "d/file, true", "d/file, false"})
    void aPassingEnoentHidesNothingForGood(String path, boolean packed) throws IOException {
        data.write("d/file", "text");
        if (packed) {
            data.pack();
        }
        FakeKernel kernel = data.mount(Freshness.STRICT);
        long file = kernel.find("d/file").id();
        long directory = kernel.find("d").id();
        data.clock.advance(TestDataset.TTL);
        kernel.source.fail(
                Call.STAT, path, Collections.nCopies(20, Errno.ENOENT).toArray(Integer[]::new));
        for (int attempt = 0; attempt < 2; attempt++) {
            try {
                assertThat(kernel.find("d/file").exists()).isFalse();
            } catch (ErrnoException e) {
                assertThat(e.errno()).isEqualTo(Errno.ESTALE);
            }
        }
        kernel.source.fail(Call.STAT, path);
        assertThat(kernel.text(file)).isEqualTo("text");
        assertThat(kernel.list(directory, 10)).containsKey("file");
        assertThat(kernel.text("d/file")).isEqualTo("text");
    }

    @ParameterizedTest
    @EnumSource(Freshness.class)
    void aRootThatIsSwappedIsFollowed(Freshness freshness) throws IOException {
        data.write("d/labels", "v1");
        data.pack();
        FakeKernel kernel = data.mount(freshness);
        long directory = kernel.find("d").id();
        assertThat(kernel.text("d/labels")).isEqualTo("v1");
        Files.move(data.path(""), data.beside("old"));
        data.write("d/labels", "v2");
        data.clock.advance(TestDataset.TTL);
        if (freshness == Freshness.FROZEN) {
            kernel.mount().vfs().refresh(SourcePath.ROOT);
        }
        assertThat(kernel.text("d/labels")).isEqualTo("v2");
        assertThat(kernel.find("d").id()).isEqualTo(directory);
    }

    @Test
    void aRootThatIsReplacedByASymlinkIsNotFollowed() throws IOException {
        data.write("labels", "v1");
        FakeKernel kernel = data.mount(Freshness.STRICT);
        Files.move(data.path(""), data.beside("old"));
        Files.writeString(Files.createDirectory(data.beside("elsewhere")).resolve("labels"), "secret");
        Files.createSymbolicLink(data.path(""), data.beside("elsewhere"));
        data.clock.advance(TestDataset.TTL);
        assertThat(kernel.text("labels")).isEqualTo("v1");
    }

    @Test
    void aSuccessorStartsWhileTheSourceFailsAndFindsThePackAfterwards() throws IOException {
        data.write("d/file", "text");
        data.pack();
        FakeKernel kernel = data.mount(Freshness.FROZEN);
        long file = kernel.find("d/file").id();
        kernel.crash(() -> kernel.source.failAll(Errno.EIO));
        assertThatThrownBy(() -> kernel.text(file)).hasMessageContaining("Input/output error");
        kernel.source.failAll(0);
        assertThat(kernel.text(file)).isEqualTo("text");
        Await.until("the pack is in use", () -> kernel.mount().vfs().pack() != null);
    }

    @Test
    void aSuccessorStartsWhileTheSourceStalls() throws IOException {
        data.write("file", "text");
        FakeKernel kernel = data.mount(Freshness.FROZEN);
        long file = kernel.find("file").id();
        kernel.text(file);
        FakeSource.Gate stall =
                kernel.source.hold(Call.OPEN, data.beside("source.balefs").toString());
        kernel.crash(() -> {});
        stall.awaitCall();
        assertThat(kernel.text(file)).isEqualTo("text");
        stall.open();
    }

    @Test
    void aStallEndsWithTheCheckThatCausedIt() throws IOException {
        data.write("d/file", "text");
        FakeKernel kernel = data.mount(Freshness.AUTO);
        kernel.text("d/file");
        data.clock.advance(TestDataset.TTL);
        FakeSource.Gate stall = kernel.source.hold(Call.STAT, "d");
        assertThat(kernel.text("d/file")).isEqualTo("text");
        assertThat(kernel.mount().vfs().stats().sourceStalled()).isTrue();
        stall.open();
        Await.until("the stall is over", () -> !kernel.mount().vfs().stats().sourceStalled());
    }

    @Test
    void aDeadRootIsOpenedAgainEvenIfTheNewOneHasTheSameNumbers() throws IOException {
        SourceMetrics metrics = new SourceMetrics();
        FakeSource client = new FakeSource();
        metrics.intercept(client);
        data.write("file", "text");
        String path = data.path("").toString();
        try (PosixSource source = PosixSource.open(path, metrics)) {
            source.follow(new RootListener() {});
            int dead = source.root().number();
            client.fail(Call.STAT, "file", Errno.EIO);
            client.fail(Call.STAT, path, 0, Errno.EIO);
            assertThat(source.stat(SourcePath.of("file"), false).size()).isEqualTo(4);
            assertThat(source.root().number()).isNotEqualTo(dead);
        }
    }

    @Test
    void noNameInTheRootOutlastsTheRootsCheckAndASwapDropsThemAll() throws IOException {
        data.write("d/file", "old");
        FakeKernel kernel = data.mount(Freshness.AUTO);
        data.clock.advance(TestDataset.TTL.minusSeconds(1));
        assertThat(kernel.find("d").nameTtlNanos()).isBetween(1L, 1_000_000_000L);
        kernel.find("d/file");

        Files.move(data.path(""), data.beside("before"));
        data.write("d/file", "new");
        data.clock.advance(Duration.ofSeconds(2));
        kernel.find("d");

        Await.until("the name is dropped", () -> kernel.droppedNames.contains("file"));
        assertThat(kernel.text("d/file")).isEqualTo("new");
    }

    @Test
    void aVeryDeepTreeIsRefreshedWarmedFoundAgainAndForgotten() throws IOException {
        String deep = "d/".repeat(900);
        data.write("file", "");
        data.pack();
        assertThat(Subprocess.run(List.of("mkdir", "-p", data.path(deep).toString()))
                        .succeeded())
                .isTrue();
        FakeKernel kernel = data.mount(Freshness.AUTO);
        long bottom = kernel.find(deep).id();
        FutureTask<Boolean> onASmallStack = new FutureTask<>(() -> {
            kernel.mount().vfs().attach(new KernelCache() {
                @Override
                public boolean dropNode(long id, boolean withPages) {
                    return kernel.dropNode(id, withPages);
                }

                @Override
                public void dropName(long directory, Name name) {}
            });
            kernel.mount().vfs().refresh(SourcePath.ROOT);
            assertThat(kernel.droppedPages).contains(bottom);
            kernel.crash(() -> {});
            assertThat(kernel.getattr(bottom).attributes().isDirectory()).isTrue();
            WarmJob warming = kernel.mount().vfs().newWarmJob(false, 0);
            warming.run(List.of(""));
            assertThat(warming.progress().errors()).isEmpty();
            Files.move(data.path("d"), data.beside("source/moved"));
            data.clock.advance(TestDataset.TTL);
            return kernel.find("d").exists();
        });
        new Thread(null, onASmallStack, "small-stack", 160 << 10).start();
        assertThat(Threads.await(onASmallStack)).isFalse();
    }

    @Test
    void theSourcesFaultsAreCountedAndLoggedWithTheirCallAndPath() throws IOException {
        Warnings warnings = new Warnings();
        SourceMetrics metrics = new SourceMetrics();
        FakeSource failing = new FakeSource();
        metrics.intercept(failing);
        metrics.intercept(new FaultLogger(warnings));
        try (PosixSource source = PosixSource.open(data.path("").toString(), metrics)) {
            assertThat(source.exists(SourcePath.of("missing"))).isFalse();
            failing.fail(Call.OPEN, "d/file", Errno.EIO);
            assertThatThrownBy(() -> source.open(SourcePath.of("d/file"))).isInstanceOf(ErrnoException.class);
        }
        assertThat(List.of(metrics.faults(Call.STAT), metrics.faults(Call.OPEN)))
                .containsExactly(0L, 1L);
        assertThat(warnings.latest())
                .containsExactly(new Warnings.Warning(
                        "source_error", "the source failed a call: open d/file: Input/output error", 1));
    }
}
