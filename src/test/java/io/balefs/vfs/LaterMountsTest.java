package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.index.ChangeLog;
import io.balefs.source.SourcePath;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Instant;
import java.util.OptionalLong;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What one mount has written or refreshed is hidden from no later mount with the same cache directory. */
final class LaterMountsTest {
    @RegisterExtension
    final TestDataset data = new TestDataset();

    private FakeKernel writer;

    /** The first slot learns the whole tree, and is held while a second mount makes its changes. */
    private FakeKernel first;

    @BeforeEach
    void mountTwice() throws IOException {
        data.write("d/e/file", "old");
        data.write("other/file", "other");
        data.pack();
        first = data.mount(Freshness.FROZEN);
        assertThat(first.text("d/e/file")).isEqualTo("old");
        writer = data.mount(Freshness.FROZEN);
    }

    private void editThroughTheMount() throws IOException {
        CacheCoherence coherence = writer.mount().vfs().coherence();
        coherence.beginEdit(writer.find("d/e/file").attributes(), true);
        data.write("d/e/file", "new");
        coherence.endEdit(Fd.CWD.stat(Name.of(data.path("d/e/file").toString()), Fd.NOFOLLOW, 0));
    }

    /** Checks the first slot, the writer's slot and a new one. */
    private void assertEveryLaterMountReads(String path, String text) throws IOException {
        data.unmount(first);
        data.unmount(writer);
        for (int slot = 0; slot < 3; slot++) {
            assertThat(data.mount(Freshness.FROZEN).text(path))
                    .as("slot %d", slot)
                    .isEqualTo(text);
        }
    }

    @Test
    void anEditInPlace() throws IOException {
        editThroughTheMount();
        assertEveryLaterMountReads("d/e/file", "new");
        FakeKernel later = data.mount(Freshness.FROZEN);
        later.text("other/file");
        assertThat(later.source.takeCalls()).as("other files stay trusted").doesNotContain("STAT other/file");
    }

    @Test
    void anEditThatWasUnderWayAtACrash() throws IOException {
        writer.mount().vfs().coherence().beginEdit(writer.find("d/e/file").attributes(), true);
        data.write("d/e/file", "new");
        assertEveryLaterMountReads("d/e/file", "new");
    }

    @Test
    void aNewName() throws IOException {
        writer.mount().vfs().coherence().invalidateDirectory(SourcePath.of("d/e"));
        data.write("d/e/added", "added");
        assertEveryLaterMountReads("d/e/added", "added");
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "d", "d/e", "d/e/file"})
    void aRefreshOf(String path) throws IOException {
        data.write("d/e/file", "new");
        writer.mount().vfs().refresh(SourcePath.of(path));
        assertEveryLaterMountReads("d/e/file", "new");
    }

    @Test
    void aRefreshWhileAPackerWasAtWork() throws IOException {
        data.write("added", "added");
        data.pack();
        Path manifest = data.beside("source.balefs/manifest.json");
        Path unpublished = Files.move(manifest, data.beside("manifest"));
        data.write("d/e/file", "new");
        writer.mount().vfs().refresh(SourcePath.ROOT);
        Files.move(unpublished, manifest);
        Files.setLastModifiedTime(manifest, FileTime.from(Instant.now().plusSeconds(600)));
        assertEveryLaterMountReads("d/e/file", "new");
    }

    @Test
    void aRefreshThroughAMountThatStartedDuringAnEdit() throws IOException {
        writer.mount().vfs().coherence().beginEdit(writer.find("d/e/file").attributes(), true);
        FakeKernel startedMeanwhile = data.mount(Freshness.FROZEN);
        editThroughTheMount();
        first.remount(OptionalLong.empty());
        assertThat(first.text("d/e/file")).isEqualTo("new");
        data.write("d/e/file", "end");
        startedMeanwhile.mount().vfs().refresh(SourcePath.of("d/e/file"));
        assertEveryLaterMountReads("d/e/file", "end");
    }

    @Test
    void aRefreshIsRepeatedOnceForEachIndexAndNotForALaterPack() throws IOException {
        writer.mount().vfs().refresh(SourcePath.ROOT);
        first.remount(OptionalLong.empty());
        first.text("other/file");
        assertThat(first.source.takeCalls()).contains("STAT other/file");
        first.remount(OptionalLong.empty());
        first.text("other/file");
        assertThat(first.source.takeCalls()).doesNotContain("STAT other/file");

        data.write("added", "added");
        data.pack();
        FakeKernel later = data.mount(Freshness.FROZEN);
        later.text("d/e/file");
        assertThat(later.source.takeCalls()).doesNotContain("STAT d/e/file");
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aChangeAfterTheIndexHasMovedToMemoryOutlastsACrash(boolean byRefresh) throws IOException {
        writer.text("d/e/file");
        writer.mount().index().moveToMemory("a test");
        if (byRefresh) {
            data.write("d/e/file", "new");
            writer.mount().vfs().refresh(SourcePath.ROOT);
        } else {
            editThroughTheMount();
        }
        writer.crash(() -> {});
        assertThat(writer.text("d/e/file")).isEqualTo("new");
    }

    @Test
    void anEditWhoseRecordIsDamaged() throws IOException {
        editThroughTheMount();
        try (Stream<Path> files = Files.list(data.beside("cache/data-v1"))) {
            Path log = files.filter(file -> file.toString().endsWith(ChangeLog.RECORDS_SUFFIX))
                    .findAny()
                    .orElseThrow();
            Files.write(log, new byte[(int) Files.size(log)]);
        }
        assertEveryLaterMountReads("d/e/file", "new");
    }

    @Test
    void anEditThatAFullLogHasDropped() throws IOException {
        editThroughTheMount();
        CacheCoherence coherence = writer.mount().vfs().coherence();
        for (int i = 0; i < 100_000; i++) {
            coherence.invalidateDirectory(SourcePath.of("checkpoint-" + i));
        }
        assertThat(writer.text("d/e/file")).isEqualTo("new");
        assertEveryLaterMountReads("d/e/file", "new");
    }
}
