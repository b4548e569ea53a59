package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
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
