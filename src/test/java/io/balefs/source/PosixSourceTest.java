package io.balefs.source;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class PosixSourceTest {
    @TempDir
    Path scratch;

    private final SourceMetrics metrics = new SourceMetrics();
    private Path root;
    private PosixSource source;

    @BeforeEach
    void openSource() throws IOException {
        root = scratch.toRealPath().resolve("source");
        Files.writeString(Files.createDirectories(root.resolve("d")).resolve("file"), "text");
        Files.createSymbolicLink(root.resolve("link"), Path.of("d"));
        source = PosixSource.open(root.toString(), metrics);
    }

    @AfterEach
    void closeSource() {
        source.close();
    }

    @Test
    void aSymlinkIsDescribedAndNeverFollowed() throws IOException {
        assertThat(source.describe(SourcePath.of("link"), false).linkTarget()).isEqualTo(Name.of("d"));
        assertThat(source.describe(SourcePath.of("d/file"), false).linkTarget()).isEqualTo(Name.EMPTY);
        assertThat(source.describe(SourcePath.of("link/file"), false)).isNull();
        assertThat(source.describe(SourcePath.ROOT, false).attributes().isDirectory())
                .isTrue();
    }

    @Test
    void aLookupOfAMissingFileIsLeftToAStat() throws IOException {
        assertThat(source.openForLookup(SourcePath.of("d/missing"))).isNull();
    }

    @Test
    void theAclOfAnotherVersionIsRefused() throws IOException {
        SourcePath file = SourcePath.of("d/file");
        Attributes before = source.stat(file, false);
        assertThat(source.accessAcl(file, before).opaque()).isFalse();
        Files.writeString(root.resolve("d/file"), "a longer text");
        assertThatThrownBy(() -> source.accessAcl(file, before)).hasMessageContaining("Stale");
    }

    @Test
    void aCallOutlastsClosingTheSourceTwice() throws IOException {
        Attributes seen = source.inParent(SourcePath.of("d"), (directory, name) -> {
            source.close();
            source.close();
            return directory.stat(name, Fd.NOFOLLOW, 0);
        });
        assertThat(seen.isDirectory()).isTrue();
        assertThatThrownBy(() -> source.stat(SourcePath.ROOT, false)).hasMessageContaining("Bad file descriptor");
    }

    @Test
    void aRootThatIsReopenedDuringTheCloseIsNotKept() throws IOException {
        List<Fd> announced = new ArrayList<>();
        source.follow(new RootListener() {
            @Override
            public boolean accepts(Attributes newRoot) {
                source.close();
                return true;
            }

            @Override
            public void reopened(Fd newRoot) {
                announced.add(newRoot);
            }
        });
        Files.move(root, root.resolveSibling("old"));
        Files.createDirectories(root.resolve("new"));
        source.followPath();
        assertThat(announced).isEmpty();
        assertThatThrownBy(() -> source.stat(SourcePath.of("new"), false)).hasMessageContaining("Bad file descriptor");
    }

    @Test
    void aClosedFileCacheOpensNothing() throws IOException {
        OpenFileCache files = new OpenFileCache();
        IoSupplier<SourceFile> opener = () -> source.open(SourcePath.of("d/file"));
        long opensBefore = metrics.calls(Call.OPEN);
        files.use("key", opener, file -> {});
        files.use("key", opener, file -> {});
        files.close();
        assertThatThrownBy(() -> files.use("key", opener, file -> {})).hasMessageContaining("Bad file descriptor");
        assertThat(metrics.calls(Call.OPEN) - opensBefore).isOne();
    }
}
