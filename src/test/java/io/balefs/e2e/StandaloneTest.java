package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.util.Json;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Standalone packs: packs that are mounted, verified and unpacked after their source has been removed. */
final class StandaloneTest {
    /** Defines {@code list DIRECTORY}, which prints the names, attributes and checksums of a tree. */
    static final String DEFINE_LIST =
            "list() { (cd $1 && find . \\( -type d -printf '%p %m %n\\n' \\) -o -printf '%p %y %m %n %s %l %T@\\n' | sort; find . -type f -print0 | sort -z | xargs -0r cksum); }\n";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void packAndRemoveTheSource() throws IOException {
        rig.ok("""
                cd src; mkdir -p a/empty; for i in {1..200}; do echo "content $i." >a/$i; done
                head -c 9000001 /dev/urandom >large; ln large a/same; ln -s a/1 link; mkfifo fifo; chmod 555 a; cd ..
                balefs-in-process pack src --all; mv src original""");
    }

    private void assertSameAsOriginal(String directory) throws IOException {
        assertThat(rig.ok(DEFINE_LIST + "list " + directory)).isEqualTo(rig.ok(DEFINE_LIST + "list original"));
    }

    @Test
    void thePackMountsAndUnpacksExactly() throws IOException {
        rig.ok("balefs mount src.balefs mnt; balefs-in-process unpack src.balefs copy");

        assertSameAsOriginal("mnt");
        assertSameAsOriginal("copy");
        assertThat(rig.ok("stat -c %y copy/a copy/a/empty copy"))
                .isEqualTo(rig.ok("stat -c %y original/a original/a/empty original"));
        rig.ok(
                "balefs-in-process refresh mnt; balefs-in-process warm mnt; balefs restart mnt; test ! -e mnt/a/none; balefs-in-process verify src.balefs --deep");
        assertSameAsOriginal("mnt");
        assertThat(rig.warnings()).isEmpty();
        assertThat(rig.sh("balefs unpack src.balefs copy").err()).contains("is not empty");
    }

    @Test
    void damageGivesEioForJustTheFilesThatItTouches() throws IOException {
        rig.ok(
                "shard=$(ls src.balefs/*.tar); sed -i 's/content 7\\./CONTENT 7./' $shard; printf XXXX | dd of=$shard bs=1M seek=5 conv=notrunc; balefs mount src.balefs mnt");

        Rig.Run run = rig.sh("head -c 1000 mnt/large | cmp -n 1000 - original/large; cat mnt/a/[0-9]* mnt/large >got");

        assertThat(run.err().lines())
                .containsExactly("cat: mnt/a/7: Input/output error", "cat: mnt/large: Input/output error");
        assertThat(rig.ok("grep -ac '^content' got")).isEqualTo("199");
        Rig.Run unpack = rig.sh("balefs unpack src.balefs copy");
        assertThat(unpack.status()).isEqualTo(1);
        assertThat(rig.ok("ls copy/a")).contains("\n77\n").doesNotContain("\n7\n");
    }

    /** strace makes calls fail as on a filesystem that delays its writes. balefs takes simfs for a remote filesystem. */
    @Test
    void unpackReportsErrorsThatComeAfterTheWrites() throws IOException {
        rig.simulate();
        String unpack = "strace -fqq --seccomp-bpf -o /dev/null %s balefs unpack src.balefs %s";

        Rig.Run close = rig.sh(unpack.formatted("-P $PWD/one/a/7 -e trace=close -e inject=close:error=EDQUOT", "one"));
        Rig.Run fsync = rig.sh(
                unpack.formatted("-P $PWD/shared/two/a/7 -e trace=fsync -e inject=fsync:error=EIO", "shared/two"));
        Rig.Run syncfs = rig.sh(unpack.formatted("-e trace=syncfs -e inject=syncfs:error=ENOSPC", "three"));

        assertThat(List.of(close, fsync, syncfs)).allSatisfy(run -> {
            assertThat(run.status()).isEqualTo(1);
            assertThat(run.out()).doesNotContain("Restored the whole tree");
        });
        assertThat(close.err()).contains("cannot write a/7: Disk quota exceeded");
        assertThat(fsync.out()).contains("a/7: Input/output error");
        assertThat(syncfs.err()).contains("to disk: No space left");
        rig.ok("test ! -e one/a/7; test ! -e server/two/a/7; test -e server/two/a/8");
    }

    @Test
    void aLostIndexIsRebuiltFromTheShardsAlone() throws IOException {
        rig.ok("rm src.balefs/index-*");
        assertThat(rig.sh("balefs mount src.balefs mnt").err()).contains("rebuilds a lost manifest or index");

        rig.ok(
                "balefs-in-process pack src.balefs; balefs mount src.balefs mnt; diff -r --no-dereference -x fifo original mnt");
    }

    @ParameterizedTest
    @ValueSource(strings = {"true", "rm src.balefs/index-*", "echo >src.balefs/manifest.json"})
    void packingAnEmptiedSourceDoesNotReplaceThePack(String damage) throws IOException {
        assertThat(rig.sh(damage + "; mkdir src; balefs pack src --prune --grace 0")
                        .err())
                .contains("may be their only copy");

        rig.ok("grep -q 'content 7' src.balefs/*.tar");
    }

    @Test
    void aRebuiltIndexKeepsTheChecksumsThatAreLeft() throws IOException {
        rig.ok(
                "sed -i 's/content/CONTENT/g' src.balefs/*.tar; printf XXXX | dd of=$(ls src.balefs/index-*) bs=1 seek=15000 conv=notrunc; balefs-in-process pack src.balefs");

        assertThat(Json.MAPPER
                        .readTree(rig.sh("balefs-in-process verify src.balefs --deep --json")
                                .out())
                        .required("damaged")
                        .asInt())
                .isGreaterThan(150);
    }

    @Test
    void aMountFollowsANewPack() throws IOException {
        rig.ok(
                "balefs mount src.balefs mnt --ttl 500ms; cat mnt/link; ls mnt/a; mv original src; chmod u+w src/a; echo new >src/a/1; rm src/a/2; balefs-in-process pack src; mv src original");

        rig.eventually("grep new mnt/a/1 && test ! -e mnt/a/2");
        assertSameAsOriginal("mnt");
    }
}
