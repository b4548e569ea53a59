package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a first {@code balefs pack} writes, what it reports, and who may read the result. */
final class PackTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @Test
    void gnuTarExtractsTheOriginals() throws IOException {
        rig.ok("""
                python3 -B $PROJECT/src/test/python/behaviour.py make src
                rm -r src/special; find src -size +4096k -delete
                balefs pack src --shard-size 1M
                mkdir out; for shard in src.balefs/*.tar; do tar -xf $shard -C out; done
                diff -r --no-dereference src out
                describe() { cd $1; find . -type f -printf '%p %m %Ts\\n' | sort; }
                cmp <(describe src) <(describe out)""");
    }

    @Test
    void theMembersOfASampleAreAdjacentInOneShard() throws IOException {
        // By plain name order, 1-b.jpg and 1.5/ would come between 1.cls and 1.jpg.
        rig.ok(
                "cd src; for n in {1..40}; do mkdir $n.d; for name in $n.cls $n.jpg $n.seg.png $n-b.jpg $n.d/x; do head -c 3000 /dev/zero >$name; done; done");

        String runs = rig.ok("""
                balefs pack src --shard-size 10K >&2
                for shard in src.balefs/*.tar; do tar -tf $shard | grep -v / | cut -d. -f1 | uniq || true; done""");

        assertThat(runs.lines()).hasSize(80).doesNotHaveDuplicates();
    }

    @Test
    void theReportSaysWhatWasLeftOut() throws IOException {
        rig.ok("echo still >src/still; head -c 5M /dev/zero >src/large");

        JsonNode report = rig.json("""
                (while :; do echo more >>src/growing; sleep 0.05; done) & trap "kill $!" EXIT
                balefs pack src --json""");

        assertThat(report.required("packed_files").asLong()).isEqualTo(1);
        assertThat(report.required("left_out").toString())
                .isEqualTo(
                        "[{'reason':'large','count':1,'examples':['large']},{'reason':'changed','count':1,'examples':['growing']}]"
                                .replace('\'', '"'));
        rig.ok("balefs mount src mnt; diff -r src mnt");
    }

    @Test
    void packingWritesNothingInTheSourceAndLeavesOnePack() throws IOException {
        assertThat(
                        rig.ok(
                                "echo a >src/a; balefs pack src >&2; balefs pack src/ >&2; ls -A src tmp; ls src.balefs | wc -l"))
                .isEqualTo("src:\na\n\ntmp:\n3");
    }

    @Test
    void aRemoteSourceIsPackedAndVerifiedWithoutDirectReads() throws IOException {
        rig.simulate();
        rig.ok("mkdir server/src; truncate -s 1M server/src/small; truncate -s 5M server/src/large");

        String opens = rig.ok("""
                strace -fqq --seccomp-bpf -o opens -e trace=openat sh -ec 'balefs pack shared/src --all; balefs verify shared/src --deep' >&2
                grep -E '"(small|large)"' opens""");

        assertThat(opens).contains("small", "large").doesNotContain("O_DIRECT");
    }

    /** The file's timestamps never settle, so the packer waits a second for them: longer than the bar takes to appear. */
    @Test
    void aTerminalShowsAProgressBar() throws IOException {
        String screen = rig.ok("""
                echo >src/growing; (while :; do echo more >>src/growing; sleep 0.05; done) & trap "kill $!" EXIT
                script -qec 'balefs pack src' /dev/null""");

        assertThat(screen).containsSubsequence("\rPacking 100% [================] 1 of 1", "\nPacked 0 files");
    }

    @Test
    void anEmptySourcePacksAndMounts() throws IOException {
        assertThat(rig.ok("balefs pack src >&2; balefs mount src mnt; ls -A mnt"))
                .isEmpty();
        assertThat(rig.warnings()).isEmpty();
    }

    @Test
    void aSecondUserSeesNoMoreInThePackThanInTheSource() throws IOException {
        Rig.requireRoot();
        rig.ok("""
                cd src; mkdir closed searchable
                echo PUBLIC >public; echo SECRET | tee owner group denied closed/HIDDEN searchable/HIDDEN
                chmod 600 owner; chmod 640 group; setfacl -m u:61234:- denied; chmod 700 closed; chmod 711 searchable""");

        assertThat(rig.ok("balefs pack src")).contains("more restricted than the source's root: 5");
        assertThat(rig.ok(Rig.AS_STRANGER + "cat src.balefs/*"))
                .contains("PUBLIC")
                .doesNotContain("SECRET", "HIDDEN");
        rig.ok("balefs mount src mnt; diff -r src mnt");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            chmod 700 src                             | false
            chmod 750 src                             | false
            setfacl -m u:61234:- src                  | false
            chmod 750 src; chgrp 61234 src            | true
            chmod 700 src; setfacl -m u:61234:rx src  | true
            chmod 700 src; chown -R 61234 src         | true
            """)
    void thePackIsAsOpenAsTheSourcesRoot(String permissions, boolean readable) throws IOException {
        Rig.requireRoot();
        rig.ok("echo DATA >src/file; " + permissions + "; balefs-in-process pack src");

        assertThat(rig.sh(Rig.AS_STRANGER + "cat src.balefs/*.tar").out().contains("DATA"))
                .isEqualTo(readable);
    }

    @Test
    void anotherUsersPackIsUsedOnlyWhenNamed() throws IOException {
        Rig.requireRoot();
        rig.ok("echo data >src/file; balefs-in-process pack src; chown -R 61234 src.balefs");

        assertThat(rig.sh("balefs mount src mnt").err()).contains("belongs to neither", "without a pack");
        assertThat(rig.sh("balefs mount src mnt2 --packs src.balefs").err()).contains("with the pack");
    }

    @Test
    void aFolderForEachSampleIsNoticedAndTheRecordedFreshnessIsTheDefault() throws IOException {
        rig.ok("mkdir -p folders/{1..120}; touch folders/{1..120}/image");
        rig.settle();
        assertThat(rig.ok("balefs-in-process pack folders 2>&1")).contains("120 files", "--freshness sampled");

        rig.ok("balefs-in-process pack folders --freshness sampled; touch folders/1/label");
        assertThat(rig.ok("balefs-in-process pack folders 2>&1")).doesNotContain("--freshness");

        rig.ok("balefs mount folders mnt; balefs mount folders mnt2 --freshness auto");
        rig.killDaemon("mnt");
        assertThat(rig.status().required("freshness").asText()).isEqualTo("sampled");
        assertThat(rig.status("mnt2").required("freshness").asText()).isEqualTo("auto");
    }
}
