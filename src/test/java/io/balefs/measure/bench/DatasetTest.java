package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DatasetTest {
    @TempDir
    Path root;

    @BeforeEach
    void writeFiles() throws IOException {
        for (String name : new String[] {"b/2", "b/1", "a/deep/3", "top", ".hidden", ".git/config"}) {
            Files.createDirectories(root.resolve(name).getParent());
            Files.write(root.resolve(name), new byte[100]);
        }
    }

    @Test
    void filesAreListedBreadthFirstInOrderAndHiddenOnesAreSkipped() throws IOException {
        Dataset dataset = Dataset.scan(root.toString(), 100);
        assertThat(dataset.files()).map(Object::toString).containsExactly("top", "b/1", "b/2", "a/deep/3");
        assertThat(Dataset.sizeOf(List.of(dataset)).bytes()).isEqualTo(400);
    }

    @Test
    void onlySymlinksToFilesAreFollowed() throws IOException {
        Files.createSymbolicLink(root.resolve("to-file"), Path.of("top"));
        Files.createSymbolicLink(root.resolve("to-directory"), Path.of("."));
        Files.createSymbolicLink(root.resolve("to-nothing"), Path.of("absent"));
        assertThat(Dataset.scan(root.toString(), 100).files())
                .map(Object::toString)
                .containsExactly("to-file", "top", "b/1", "b/2", "a/deep/3");
    }

    @Test
    void theListingStopsAtTheLimit() throws IOException {
        assertThat(Dataset.scan(root.toString(), 2).files())
                .map(Object::toString)
                .containsExactly("top", "b/1");
    }

    @Test
    void aMissingRootIsNamed() {
        assertThatThrownBy(() -> Dataset.scan(root + "/absent", 1))
                .hasMessageContaining("cannot list " + root + "/absent");
    }
}
