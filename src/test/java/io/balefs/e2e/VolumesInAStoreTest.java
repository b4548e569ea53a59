package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Datasets that each fill a volume, so that their roots have the same inode number, and that share a pack store. */
final class VolumesInAStoreTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @Test
    void noVolumeTakesOverThePackOfAnother() throws IOException {
        Rig.requireRoot();
        rig.ok("""
                mkdir data a b c
                for v in a b c; do
                    mount -t tmpfs tmpfs $v; echo $v >$v/file; touch -d 2020-01-0$((++day)) $v $v/file
                done""");

        rig.ok("""
                for v in a b; do balefs-in-process pack --pack-dir store $v; done
                for v in a b c b; do mount --bind $v data; balefs-in-process pack --pack-dir bound data; umount data; done""");

        assertThat(packedTexts("store")).isEqualTo("a\nb");
        assertThat(packedTexts("bound")).isEqualTo("a\nb\nc");
    }

    /** The text of the one file in each of a store's packs. */
    private String packedTexts(String store) throws IOException {
        return rig.ok("for pack in $(find " + store + " -name '*.balefs'); do"
                + " rm -rf out; balefs-in-process unpack $pack out >&2; cat out/file; done | sort");
    }
}
