package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Errno;
import io.balefs.sys.MountEntry;
import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** What readers see while the source fails or stalls. simfs plays the source. */
final class SourceFaultTest {
    private static final int EHOSTDOWN = 112;

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.buildOnce(
                "server/data",
                () -> rig.ok(
                        "mkdir server/data/d; cd server/data/d; echo one >one; echo two >two; for n in {1..100}; do echo $n >$n; done"));
        rig.simulate();
    }

    @Test
    void errorsComeThroughAndAreNotCached() throws IOException {
        rig.ok("balefs mount shared/data mnt; stat mnt/d/one");
        rig.fault(EHOSTDOWN, 0);

        assertThat(rig.sh("stat mnt/d/two").err()).contains("Host is down");
        assertThat(rig.sh("cat mnt/d/one").err()).contains("Host is down");
        assertThat(rig.sh("ls mnt/d").err()).contains("Host is down");

        rig.fault(0, 0);
        rig.ok("diff -r server/data mnt");
    }

    @Test
    void aFailingSourceIsNeverMountedAsAnEmptyOne() throws IOException {
        rig.fault(EHOSTDOWN, 0);

        assertThat(rig.sh("balefs mount shared/data mnt").err()).contains("cannot read source", "Host is down");
        assertThat(rig.mounts()).noneMatch(MountEntry::isBalefs);
    }

    @Test
    void estaleIsRetried() throws IOException {
        rig.ok("balefs mount shared/data mnt; stat mnt/d/one");
        // The kernel retries once by itself, which uses up the first error. balefs must retry after the second.
        rig.fault(Errno.ESTALE, 2);

        assertThat(rig.ok("cat mnt/d/one")).isEqualTo("one");
    }

    @Test
    void cachedAnswersOutlastAStallThatHoldsEveryWaitingThread() throws IOException {
        rig.ok(
                "balefs mount shared/data mnt --ttl 500ms --fetch-ahead 0; cat mnt/d/one; balefs-in-process warm mnt/d/two; sleep 0.6");
        rig.fault(Rig.STALL, 0);

        String out = rig.ok("""
                for n in {1..100}; do cat mnt/d/$n & done
                sleep 3
                cat mnt/d/one mnt/d/two
                kill -9 $(jobs -p)
                wait""");

        assertThat(out).isEqualTo("one\ntwo");
        assertThat(rig.warnings()).containsExactly("source_stalled");
        rig.fault(0, 0);
        rig.ok("diff -r server/data mnt");
    }

    @Test
    void strictServesNothingExpiredThroughAStall() throws IOException {
        rig.ok("balefs mount shared/data mnt --ttl 200ms --freshness strict; cat mnt/d/one; sleep 0.3");
        rig.fault(Rig.STALL, 0);

        Rig.Run killed = rig.sh("timeout -s KILL 3 cat mnt/d/one; true");
        assertThat(killed.out()).isEmpty();
        assertThat(killed.status()).isEqualTo(128 + 9);

        rig.fault(0, 0);
        assertThat(rig.ok("cat mnt/d/one")).isEqualTo("one");
    }

    /** On the writable mount, the path to the cached file leads through directories that have been written. */
    @Test
    void cachedReadsOutlastMoreWaitingReadsThanTheKernelAllowsInTheBackground() throws IOException {
        String script = "python3 -B $PROJECT/src/test/python/stall.py ";
        rig.ok(script + "make server/data/d/train");
        rig.settle();
        rig.ok("balefs mount shared/data mnt --fetch-ahead 0");
        rig.ok(script + "check server/data/d/train mnt/d/train simfs-state");

        // On an old kernel an open does not read the file, so the readers have something to wait for.
        rig.ok(OldKernel.IMITATE + "balefs mount shared/data mnt2 --writable --fetch-ahead 0 --cache-dir cache2");
        rig.ok("echo weights >mnt2/d/checkpoint");
        rig.ok(script + "check server/data/d/train mnt2/d/train simfs-state");
    }

    /** The job stalls the source through simfs's panel, and leaves a thread of the daemon waiting for it. */
    @Test
    void aJobEndsAndClosesItsOutputDuringAStall() throws IOException {
        String out = rig.ok("""
                balefs run shared/data --quiet -- bash -c '
                    panel=$PWD/simfs-state; cd shared/data/d
                    printf "\\xff%.0s" {1..8} | dd of=$panel bs=8 seek=4 conv=notrunc status=none
                    cat one & sleep 0.3; kill -9 $!; wait; echo ended' 2>&1 | cat""");
        rig.fault(0, 0);

        assertThat(out).contains("ended");
    }

    @Test
    void aFailedPackLeavesThePreviousPack() throws IOException {
        String before = rig.ok("balefs-in-process pack shared/data --packs packs >&2; cksum packs/*");
        rig.fault(Errno.EIO, 0);

        assertThat(rig.sh("balefs pack shared/data --packs packs").status()).isEqualTo(1);
        assertThat(rig.ok("cksum packs/*")).isEqualTo(before);
    }
}
