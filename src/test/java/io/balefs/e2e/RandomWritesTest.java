package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/**
 * Makes the same random changes through writable mounts and to a plain copy of the source (the twin), and compares the
 * results. The scripts are src/test/python/twins.py and exercise.py.
 */
final class RandomWritesTest {
    private static final String PYTHON = "python3 -B $PROJECT/src/test/python/";

    @RegisterExtension
    final Rig rig = new Rig();

    @Test
    void randomChangesThroughTwoMountsMatchAPlainTwin() throws IOException {
        rig.ok("for seed in 1 2 3 4; do " + PYTHON
                + "twins.py make src/$seed twin/$seed; done; head -c 99K /dev/urandom | tee src/file >twin/file");
        rig.settle();
        rig.ok("balefs-in-process pack src; balefs mount src mnt --writable; balefs mount src mnt2 --writable");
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
        rig.ok(
                "balefs-in-process pack shared/top; for at in mnt mnt2; do balefs mount shared/top $at --writable; done");
        assertThat(Integer.parseInt(rig.ok(PYTHON + "twins.py run 5 600 server/top twin mnt mnt2 simfs-state")))
                .isGreaterThan(30);
    }
}
