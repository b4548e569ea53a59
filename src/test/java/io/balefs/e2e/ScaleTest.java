package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Mounts of datasets with very many shards, or very many files in one directory. */
final class ScaleTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @Test
    void fiveThousandShardsNeedNoMoreDescriptorsOrThreads() throws IOException {
        List<String> names = rig.images("src", 5000, 1000);
        rig.ok("ulimit -n 1024; balefs pack src --shard-size 1; balefs mount src mnt");
        assertThat(rig.figure("/pack/shards")).isGreaterThanOrEqualTo(5000);

        Loader.Pass pass = Loader.read(rig.path("mnt"), names, 300);

        assertThat(pass.checksum())
                .isEqualTo(Loader.read(rig.path("src"), names, 2).checksum());
        assertThat(rig.warnings()).isEmpty();
        assertThat(Integer.parseInt(rig.ok("ls /proc/" + rig.figure("/pid") + "/task | wc -l")))
                .isLessThan(200);
    }

    /** bench/scale.py does the same with a million. */
    @ParameterizedTest
    @ValueSource(strings = {"true", "balefs-in-process pack src"})
    void aHugeDirectoryListsWhole(String preparation) throws IOException {
        rig.buildOnce("src", () -> rig.ok("cd src; seq 60000 | xargs touch"));
        rig.ok(preparation + "; balefs mount src mnt");

        rig.ok("cmp <(ls src) <(ls mnt)");
    }
}
