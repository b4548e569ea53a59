package io.balefs.job;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Which of a job's options reach a writable source and a directory that links lead to. */
final class JobSourcesTest {
    @TempDir
    Path top;

    private List<MountSpec> specs(Map<String, List<String>> options) throws IOException {
        JobSources sources = JobSources.of(List.of(top + "/subset"), List.of(top + "/checkpoints"));
        return sources.specs(sources.commonSpec(options, 1), List.of(top + "/full", top + "/set/train/cat"));
    }

    @Test
    void aWritableSourceIsNeverFrozen() throws IOException {
        assertThat(specs(Map.of("freshness", List.of("frozen"))))
                .map(spec -> spec.get(MountOption.FRESHNESS))
                .containsExactly(Freshness.FROZEN, Freshness.AUTO, Freshness.FROZEN, Freshness.FROZEN);
        assertThat(specs(Map.of("freshness", List.of("strict"))))
                .map(spec -> spec.get(MountOption.FRESHNESS))
                .containsOnly(Freshness.STRICT);
    }

    @Test
    void aLinkedClassFolderIsPackedAutomaticallyOnlyIntoAStore() throws IOException {
        assertThat(specs(Map.of("auto-pack", List.of("true"))))
                .map(spec -> spec.get(MountOption.AUTO_PACK))
                .containsExactly(true, false, true, false);
        assertThat(specs(Map.of("auto-pack", List.of("true"), "pack-dir", List.of("/packs"))))
                .map(spec -> spec.get(MountOption.AUTO_PACK))
                .containsExactly(true, false, true, true);
    }
}
