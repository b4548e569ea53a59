package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs the write suites of src/test/python on a plain directory, which validates them, and on writable mounts. */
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
        rig.ok("balefs pack src; find src.balefs -type f -exec cksum {} + >pack");
        rig.ok("for at in mnt mnt2; do balefs mount src $at --writable " + options + "; done");
        rig.ok(PYTHON + "writes.py check src mnt mnt2");
        assertThat(rig.warnings()).isEmpty();
        rig.ok("balefs unmount mnt; balefs mount src mnt " + options);
        String list = " -type f -exec cksum {} + | sort";
        assertThat(rig.ok("cd mnt; find ." + list)).isEqualTo(rig.ok("cd src; find ." + list));
        rig.ok("find src.balefs -type f -exec cksum {} + | cmp - pack");
    }

    @Test
    void twoMountsPassOnAnOldKernel() throws IOException {
        rig.ok(PYTHON + "writes.py make src");
        rig.settle();
        rig.ok("balefs pack src; " + OldKernel.IMITATE
                + "for at in mnt mnt2; do balefs mount src $at --writable; done");
        rig.ok(OldKernel.IMITATE + PYTHON + "writes.py check src mnt mnt2");
        assertThat(rig.warnings()).isEmpty();
    }

    @Test
    void randomChangesThroughTwoMountsMatchAPlainTwin() throws IOException {
        rig.ok("for seed in 1 2 3 4; do " + PYTHON
                + "twins.py make src/$seed twin/$seed; done; head -c 99K /dev/urandom | tee src/file >twin/file");
        rig.settle();
        rig.ok("balefs pack src; balefs mount src mnt --writable; balefs mount src mnt2 --writable");
        rig.ok("for seed in 1 2 3 4; do " + PYTHON + "twins.py run $seed 500 {src,twin,mnt,mnt2}/$seed; done");
        rig.ok("cmp mnt/file twin/file; " + PYTHON + "exercise.py 1 1000 {twin,mnt,src}/file");
        // The changes have outdated much of the pack.
        assertThat(rig.warnings()).isSubsetOf("pack_stale");
    }

    @Test
    void randomChangesOnAFailingSourceMatchAPlainTwin() throws IOException {
        rig.simulate();
        rig.ok(PYTHON + "twins.py make server/top twin; rm {server/top,twin}/data/b/c");
        rig.settle();
        rig.ok("balefs pack shared/top; for at in mnt mnt2; do balefs mount shared/top $at --writable; done");
        assertThat(Integer.parseInt(rig.ok(PYTHON + "twins.py run 5 600 server/top twin mnt mnt2 panel")))
                .isGreaterThan(30);
    }
}
