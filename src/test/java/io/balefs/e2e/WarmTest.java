package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** {@code balefs warm} fills the cache, and reports what it could not cache. */
final class WarmTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.buildOnce("server/data", () -> {
            rig.images("server/data", 600, 5000);
            return rig.ok("cd server/data; head -c 9M /dev/urandom >large; echo odd >'a b'; ln -s class001 link");
        });
        rig.simulate();
    }

    @ParameterizedTest
    @ValueSource(strings = {"true", "balefs-in-process pack shared/data"})
    void afterWarmingNothingIsReadFromTheSource(String preparation) throws IOException {
        rig.ok(preparation + "; balefs mount shared/data mnt");

        assertThat(rig.json("balefs warm mnt --json").required("files").asLong())
                .isEqualTo(603);
        assertThat(rig.load(() -> rig.ok("diff -r server/data mnt")).bytesRead())
                .isZero();
    }

    @ParameterizedTest
    @ValueSource(strings = {"--no-packs", "--packs shared/all.balefs"})
    void aDatasetThatIsNotMountedIsWarmedForLaterMounts(String packs) throws IOException {
        rig.ok("balefs-in-process pack shared/data --all --packs shared/all.balefs");
        String options = " --cache-dir elsewhere " + packs;

        assertThat(rig.ok("balefs warm shared/data" + options)).startsWith("Warmed 603 files");

        rig.ok("balefs mount shared/data mnt" + options);
        Rig.Counts load = rig.load(() -> rig.ok("diff -r server/data mnt"));
        assertThat(List.of(load.opens(), load.bytesRead())).containsOnly(0L);
    }

    @Test
    void aListOrTheMetadataOfADatasetThatIsNotMounted() throws IOException {
        String warm = "balefs-in-process warm shared/data --cache-dir cache/balefs ";
        rig.ok("printf '%s\\n' class000/image0000001.jpg $PWD/shared/data/large 'shared/data/a b' >list");

        assertThat(rig.ok(warm + "--list list")).startsWith("Warmed 3 files, 9.0 MiB");
        assertThat(rig.load(() -> rig.ok(warm + "--metadata-only --cache-size 0"))
                        .opens())
                .isZero();
        assertThat(rig.sh(warm + "--cache-size 0").err()).contains("give a --cache-size above 0");
        assertThat(rig.sh(warm + "--cache-size 6M").err()).contains("not cached: beyond --cache-size");
    }

    @Test
    void aMountIsNotWarmedInPlaceOfAnotherCacheDirectory() throws IOException {
        rig.ok("balefs mount shared/data mnt; balefs-in-process warm mnt/large --cache-dir cache/balefs");

        assertThat(rig.sh("balefs-in-process warm mnt --cache-dir other").err())
                .contains("does not use the cache directory other");
    }

    @Test
    void metadataOnlyReadsNoData() throws IOException {
        rig.ok("balefs mount shared/data mnt");

        assertThat(rig.load(() -> rig.ok("balefs warm mnt --metadata-only")).opens())
                .isZero();
        assertThat(rig.load(() -> rig.ok("ls -lR mnt/class*")).metadataRequests())
                .isLessThan(5);
    }

    @Test
    void aListMayHoldPathsInManyFormsAndMissingPathsAreReported() throws IOException {
        rig.ok("balefs mount shared/data mnt");
        Files.writeString(
                rig.path("list"),
                String.join(
                        "\r\n",
                        "\uFEFFclass000/image0000001.jpg",
                        "",
                        "./class000/image0000002.jpg  ",
                        rig.path("mnt/class000/image0000003.jpg").toString(),
                        rig.path("shared/data/class000/image0000004.jpg").toString(),
                        "mnt/class000/image0000005.jpg",
                        "link/image0000500.jpg",
                        "\"a b\"",
                        "class000/absent.jpg"));

        Rig.Run run = rig.sh("balefs warm mnt --list list");

        assertThat(run.out()).startsWith("Warmed 7 files");
        assertThat(run.err()).contains("1 listed path does not exist", "class000/absent.jpg");
        assertThat(run.status()).isEqualTo(1);
    }

    @Test
    void whatDoesNotFitIsReported() throws IOException {
        Rig.Run run = rig.sh("balefs mount shared/data mnt --cache-size 6M; balefs warm mnt");

        assertThat(run.err()).contains("not cached: beyond --cache-size");
        assertThat(run.status()).isEqualTo(1);
    }
}
