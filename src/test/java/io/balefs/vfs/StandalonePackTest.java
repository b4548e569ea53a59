package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.pack.PackEntry;
import io.balefs.sys.Errno;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** A pack that is mounted without its source. */
final class StandalonePackTest {
    @RegisterExtension
    final TestDataset data = new TestDataset();

    private FakeKernel kernel;

    @BeforeEach
    void mountThePack() throws IOException {
        data.write("d/kept", "kept");
        data.write("d/changing", "old");
        Files.write(data.path("unpacked"), new byte[PackEntry.MAX_SMALL_BYTES + 1]);
        data.pack();
        kernel = new FakeKernel(
                data.beside("source.balefs"),
                data.beside("cache"),
                OptionalLong.empty(),
                InProcessMount.settings(Freshness.STRICT, TestDataset.TTL, 0),
                data.clock);
    }

    @AfterEach
    void unmount() throws IOException {
        kernel.close();
    }

    @Test
    void itShowsWhatWasPackedAndNotItsOwnFiles() throws IOException {
        assertThat(kernel.list(Vfs.ROOT, 10)).containsOnlyKeys(".", "..", "d", "unpacked");
        assertThat(kernel.find("manifest.json").exists()).isFalse();
        assertThat(kernel.text("d/kept")).isEqualTo("kept");
        assertThat(kernel.find("d/kept").nameTtlNanos()).isEqualTo(Entry.FOREVER);
    }

    @Test
    void aFileThatIsOnlyDescribedCannotBeRead() throws IOException {
        Entry file = kernel.find("unpacked");
        assertThat(file.size()).isEqualTo(PackEntry.MAX_SMALL_BYTES + 1);
        assertThatThrownBy(() -> kernel.read(file.id(), 0, 4096)).hasMessageContaining("Input/output error");
    }

    @Test
    void aNewPackDropsOnlyTheNamesOfChangedFiles() throws IOException {
        kernel.find("d/kept");
        kernel.find("d/changing");
        data.write("d/changing", "new");
        data.pack();
        kernel.mount().vfs().switchToNewPack();
        assertThat(kernel.droppedNames).containsExactly("changing");
        assertThat(kernel.text("d/changing")).isEqualTo("new");
    }

    @Test
    void aSuccessorFailsWhileThePackIsHiddenAndFindsItAtTheNextRequest() throws IOException {
        kernel.crash(() -> kernel.source.failAll(Errno.EIO));
        assertThatThrownBy(() -> kernel.find("d/kept")).hasMessageContaining("Input/output error");
        kernel.source.failAll(0);
        assertThat(kernel.text("d/kept")).isEqualTo("kept");
    }
}
