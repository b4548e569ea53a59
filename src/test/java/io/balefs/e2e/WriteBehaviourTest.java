package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Runs src/test/python/writes.py on writable mounts, and on a plain directory to show that the suite itself is right.
 */
final class WriteBehaviourTest {
    private static final String PYTHON = "python3 -B $PROJECT/src/test/python/";

    @RegisterExtension
    final Rig rig = new Rig();

    @Test
    void aPlainDirectoryPasses() throws IOException {
        rig.ok(PYTHON + "writes.py make src; " + PYTHON + "writes.py check src src src");
    }

    @ParameterizedTest
    @ValueSource(strings = {"--no-packs", "--freshness frozen", "--allow-other"})
    void twoMountsPassAndALaterOneShowsTheResult(String options) throws IOException {
        if (options.equals("--allow-other")) {
            Rig.requireRoot();
        }
        rig.ok(PYTHON + "writes.py make src");
        rig.settle();
        rig.ok("balefs-in-process pack src; find src.balefs -type f -exec cksum {} + >pack");
        rig.ok("for at in mnt mnt2; do balefs mount src $at --writable " + options + "; done");
        rig.ok(PYTHON + "writes.py check src mnt mnt2");
        assertThat(rig.warnings()).isEmpty();
        rig.ok("balefs-in-process unmount mnt; balefs mount src mnt " + options);
        String list = " -type f -exec cksum {} + | sort";
        assertThat(rig.ok("cd mnt; find ." + list)).isEqualTo(rig.ok("cd src; find ." + list));
        rig.ok("find src.balefs -type f -exec cksum {} + | cmp - pack");
    }

    @Test
    void twoMountsPassOnAnOldKernel() throws IOException {
        rig.ok(PYTHON + "writes.py make src");
        rig.settle();
        rig.ok("balefs-in-process pack src; " + OldKernel.IMITATE
                + "for at in mnt mnt2; do balefs mount src $at --writable; done");
        rig.ok(OldKernel.IMITATE + PYTHON + "writes.py check src mnt mnt2");
        assertThat(rig.warnings()).isEmpty();
    }
}
