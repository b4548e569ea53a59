package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Errno;
import io.balefs.sys.LockedFile;
import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A mount survives the ordinary events on a cluster that a job on the raw path would survive. */
final class RecoveryTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @ParameterizedTest
    @ValueSource(strings = {"", "--writable"})
    void theSourceIsUnmountedAndMountedAgain(String options) throws IOException {
        rig.simulate();
        rig.ok("mkdir -p server/data/d; echo one >server/data/d/one; echo two >server/data/d/two");
        rig.ok("balefs mount shared/data mnt --ttl 300ms " + options + "; cat mnt/d/one");

        rig.stopSimulating();
        assertThat(rig.sh("cat mnt/d/two").status()).isNotZero();
        rig.simulate();

        assertThat(rig.ok("cat mnt/d/two mnt/d/one")).isEqualTo("two\none");
        assertThat(rig.warnings()).contains("source_reopened").doesNotContain("source_lost");
        rig.killDaemon("mnt");
        rig.ok("diff -r server/data mnt");
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "--writable"})
    void theRootIsSwapped(String options) throws IOException {
        rig.ok("mkdir -p src/d next/d; echo old >src/d/file; echo new >next/d/file; touch src/gone next/added");
        rig.settle();
        rig.ok("balefs-in-process pack src; balefs mount src mnt --ttl 300ms " + options + "; diff -r src mnt");

        rig.ok("mv src before; mv next src; sleep 0.7; diff -r src mnt");

        assertThat(rig.warnings()).contains("source_reopened");
    }

    @Test
    void aMountThatCoversItsSourceSaysThatItCannotFollow() throws IOException {
        rig.simulate();
        rig.ok("mkdir server/data; echo old >server/data/file; balefs mount shared/data --ttl 300ms");
        assertThat(rig.ok("sleep 0.4; cat shared/data/file")).isEqualTo("old");
        assertThat(rig.warnings("shared/data")).isEmpty();

        rig.ok("cd shared/data; top=$OLDPWD; mv $top/server/data $top/server/before; sleep 0.4; ls . || true");

        assertThat(rig.warnings("shared/data")).contains("source_lost");
    }

    @Test
    void theSourcesPathBecomesASymlinkToTheMountForAWhile() throws IOException {
        rig.ok("echo text >src/file; balefs mount src mnt --freshness strict --ttl 300ms");

        assertThat(rig.ok("mv src before; ln -s mnt src; sleep 0.4; cat src/file"))
                .isEqualTo("text");
        assertThat(rig.warnings()).containsExactly("source_lost");

        rig.ok("rm src; mv before src; sleep 1.5; cat mnt/file");
        assertThat(rig.warnings()).isEmpty();
    }

    @Test
    @SuppressWarnings("try") // the locked files only have to stay open
    void aCorrectedArchiveWithTheSameAttributesReplacesOnlyTheFileThatDiffers() throws IOException {
        String archive =
                "tar -cf data.tar -C src --mtime @1000 --sort name .; balefs-in-process pack --from data.tar --packs packed; ";
        rig.ok("echo old >src/labels; echo same >src/other; " + archive + "balefs mount packed mnt");
        // The kernel may evict an idle file at any time, which would add requests to the counts below.
        try (LockedFile labels = new LockedFile(rig.path("mnt/labels"));
                LockedFile other = new LockedFile(rig.path("mnt/other"))) {
            rig.ok("cat mnt/*");
            long lookups = rig.figure("/kernel_requests/lookup");
            long reads = rig.figure("/kernel_requests/read");

            assertThat(rig.ok("exec 3<mnt/labels; echo new >src/labels; " + archive
                            + "balefs-in-process refresh mnt; cat mnt/labels mnt/other - <&3"))
                    .endsWith("new\nsame\nold");
            assertThat(rig.figure("/kernel_requests/lookup")).isEqualTo(lookups + 1);
            assertThat(rig.figure("/kernel_requests/read")).isEqualTo(reads + 1);
        }
    }

    @Test
    void theDaemonCrashesWhileTheSourceGivesErrors() throws IOException {
        rig.simulate();
        rig.ok("mkdir server/data; echo one >server/data/one; balefs mount shared/data mnt");
        rig.fault(Errno.EIO, 0);

        rig.killDaemon("mnt");
        assertThat(rig.sh("cat mnt/one").err()).contains("Input/output error");
        assertThat(rig.figure("/source_load/errors/stat")).isPositive();
        assertThat(rig.ok("balefs-in-process status mnt")).contains("the source failed a call: ");
        rig.fault(0, 0);

        assertThat(rig.ok("cat mnt/one")).isEqualTo("one");
        assertThat(rig.figure("/restarts")).isEqualTo(1);
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "--transport jnr-fuse"})
    void aChangeOfCtimeAloneFailsNoReader(String options) throws IOException {
        rig.ok("head -c 9M /dev/urandom >src/large; echo small >src/small");
        rig.settle();
        rig.ok("balefs mount src mnt --cache-size 0 " + options);

        assertThat(rig.ok("""
                exec 3<mnt/large 4<mnt/small
                head -c 1M <&3 >copy
                ln src/large link; chmod 600 src/small
                cat mnt/small - <&4; cat <&3 >>copy
                cmp copy src/large; cmp mnt/large src/large""")).isEqualTo("small\nsmall");
    }

    @Test
    void aCacheDirectoryThatOneSuccessorCouldNotOpenIsUsedByTheNext() throws IOException {
        Rig.requireRoot();
        rig.ok("mkdir own-cache; balefs mount src mnt --cache-dir own-cache");
        String log = rig.status().at("/log_file").asText();

        rig.ok("mount --bind -o ro own-cache own-cache; trap 'umount --lazy own-cache' EXIT; balefs restart mnt");
        assertThat(rig.status().at("/cache/path").isNull()).isTrue();
        rig.ok("balefs restart mnt");

        assertThat(rig.status().at("/cache/path").asText())
                .startsWith(rig.path("own-cache").toString());
        assertThat(rig.status().at("/log_file").asText()).isEqualTo(log);
    }

    @Test
    void aWriteIsSeenByALaterMountOnAnotherSlot() throws IOException {
        rig.ok("mkdir src/d; echo old >src/d/file");
        rig.settle();
        rig.ok("balefs-in-process pack src; balefs mount src mnt2; balefs mount src mnt --writable");

        rig.ok("echo new | dd of=mnt/d/file conv=notrunc; balefs-in-process unmount mnt2");

        assertThat(rig.ok("balefs run --freshness frozen src -- cat {}/d/file")).isEqualTo("new");
    }

    @Test
    void aPackThatHasStoppedMatchingIsNamedInStatus() throws IOException {
        rig.ok("cd src; for n in {1..100}; do echo $n >$n; done");
        rig.settle();
        rig.ok("balefs-in-process pack src; chmod 600 src/*");
        rig.settle();

        rig.ok("balefs mount src mnt; diff -r src mnt");

        assertThat(rig.ok("balefs-in-process status mnt")).contains("the pack no longer matches", "run balefs pack");
    }

    @Test
    void aStandalonePackIsReplacedWhileThereIsNoDaemon() throws IOException {
        rig.ok("echo old >src/file");
        rig.settle();
        rig.ok("balefs-in-process pack src; balefs mount src.balefs mnt --ttl 1h; cat mnt/file; echo newer >src/file");
        rig.settle();

        rig.ok("balefs-in-process pack src");
        rig.killDaemon("mnt");

        rig.eventually("grep -q newer mnt/file");
        assertThat(rig.ok("ls mnt; cat mnt/file")).isEqualTo("file\nnewer");
    }
}
