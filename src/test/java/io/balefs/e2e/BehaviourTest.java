package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Runs src/test/python/behaviour.py on every kind of mount, and on a plain directory to show that the suite itself is
 * right.
 */
final class BehaviourTest {
    private static final String SUITE = "python3 -B $PROJECT/src/test/python/behaviour.py ";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeTree() throws IOException {
        rig.buildOnce("src", () -> rig.ok(SUITE + "make src"));
    }

    @Test
    void aPlainDirectoryPasses() throws IOException {
        rig.ok(SUITE + "check src src");
    }

    @ParameterizedTest
    @CsvSource({"kernel, false", "kernel, true", "jnr-fuse, false", "jnr-fuse, true"})
    void aMountPassesColdAndFromItsCache(String transport, boolean packed) throws IOException {
        if (packed) {
            rig.ok("balefs-in-process pack src --shard-size 1M");
        }
        for (int mount = 0; mount < 2; mount++) {
            rig.ok("balefs mount src mnt --transport " + transport);
            rig.ok(SUITE + "check src mnt");
            assertThat(rig.sh("touch mnt/new").err()).contains("Read-only file system");
            assertThat(rig.warnings()).isEmpty();
            rig.ok("balefs-in-process unmount mnt");
        }
    }

    @Test
    void aMountPassesOnAnOldKernel() throws IOException {
        rig.ok("balefs-in-process pack src; " + OldKernel.IMITATE + "balefs mount src mnt");
        rig.ok(SUITE + "check src mnt");
        assertThat(rig.figure("/kernel_requests/opendir"))
                .as("only a kernel without FUSE_NO_OPENDIR_SUPPORT goes on opening directories")
                .isGreaterThan(1);
        assertThat(rig.warnings()).isEmpty();
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "--cache-size 0",
                "--cache-size 6M",
                "--ttl 0 --freshness strict",
                "--freshness frozen",
                "--live '*'",
                "--writable"
            })
    void noOptionChangesWhatIsSeen(String options) throws IOException {
        rig.ok("balefs-in-process pack src && balefs mount src mnt " + options);
        rig.ok(SUITE + "check src mnt");
    }
}
