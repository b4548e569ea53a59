package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** {@code balefs cache list} and {@code balefs cache evict}. */
final class CacheCommandTest {
    private static final String WARM = "balefs-in-process warm --cache-dir cache/balefs ";
    private static final String EVICT = "balefs-in-process cache evict --cache-dir cache/balefs ";
    private static final String FORGET_PATHS = "rm cache/balefs/data-v1/*.source; ";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSources() throws IOException {
        rig.buildOnce("data", () -> {
            rig.images("data/images", 300, 5000);
            return rig.ok("mkdir 'data/two words'; head -c 9M /dev/urandom >'data/two words/large'");
        });
    }

    private JsonNode datasets() throws IOException {
        return rig.json("balefs-in-process cache list --cache-dir cache/balefs --json")
                .required("datasets");
    }

    private List<String> sources() throws IOException {
        return datasets().findValuesAsText("source");
    }

    private String real(String relative) {
        return rig.path(relative).toString();
    }

    @Test
    void eachSourceIsListedAndEvictedByItself() throws IOException {
        assertThat(sources()).isEmpty();
        assertThat(rig.path("cache")).doesNotExist();
        rig.ok(WARM + "data/images; " + WARM + "'data/two words'; ln -s 'data/two words' link");

        assertThat(sources()).containsExactly(real("data/two words"), real("data/images"));
        assertThat(datasets().get(0).required("size_bytes").asLong()).isBetween(9L << 20, 10L << 20);
        assertThat(rig.ok("balefs cache list")).containsPattern("9.0 MiB .* no +" + real("data/two words"));

        assertThat(rig.ok(EVICT + "link/")).isEqualTo("Evicted 9.0 MiB of " + real("data/two words"));
        assertThat(sources()).containsExactly(real("data/images"));
        assertThat(rig.ok(EVICT + "link")).startsWith("Nothing of link is cached");

        rig.ok(EVICT + "--all");
        assertThat(sources()).isEmpty();
        assertThat(Long.parseLong(rig.ok("du -sk cache | cut -f1"))).isLessThan(100);
    }

    @Test
    void aNameThatIsNotACachedSourceEvictsNothing() throws IOException {
        rig.ok(WARM + "data/images");

        for (String name : List.of("data", "data/images/class000")) {
            assertThat(rig.sh(EVICT + name).err()).contains("is not a cached source, but " + real("data/images"));
        }
        assertThat(rig.sh(EVICT + "data/imagse").err()).contains("does not exist", "balefs cache list");
        assertThat(rig.sh(EVICT + "''").status()).isEqualTo(1);
        assertThat(rig.sh(EVICT).status()).isEqualTo(2);
        assertThat(rig.sh(EVICT + "--all data/images").status()).isEqualTo(2);
        assertThat(sources()).containsExactly(real("data/images"));
    }

    @Test
    void aSourceThatWasReplacedAndThenRemovedIsOneDataset() throws IOException {
        rig.ok(WARM + "src; mv src old; mkdir src; " + WARM + "src; rmdir src");
        assertThat(sources()).containsExactly(real("src"));

        rig.ok(EVICT + "src");

        assertThat(sources()).isEmpty();
    }

    @Test
    void theCacheOfAnEarlierReleaseIsEvictedByPathOrById() throws IOException {
        rig.ok("mkdir cache; tar --no-same-owner -C cache -xf $PROJECT/src/test/resources/fixtures/format-1.tar.xz;"
                + "mv cache/cache cache/balefs; " + WARM + "data/images; " + FORGET_PATHS);
        assertThat(datasets().findValues("source")).hasSize(2).allMatch(JsonNode::isNull);

        rig.ok(EVICT + "data/images");

        assertThat(datasets()).hasSize(1);
        assertThat(datasets().get(0).required("size_bytes").asLong()).isGreaterThan(4_000_000);
        rig.ok(EVICT + datasets().get(0).required("id").asText());
        assertThat(datasets()).isEmpty();
    }

    @Test
    void readersOfAMountNoticeNothingAndTheSpaceComesBack() throws IOException {
        rig.ok("balefs mount data mnt; balefs-in-process warm mnt");
        assertThat(datasets().get(0).required("mounted").asBoolean()).isTrue();

        rig.ok("diff -r data mnt & reader=$!; while kill -0 $reader 2>/dev/null; do " + EVICT + "--all; done;"
                + "wait $reader; balefs-in-process warm mnt");
        assertThat(rig.ok(EVICT + "mnt")).contains("of " + real("data") + ". It is mounted");

        rig.eventually("! ls -l /proc/" + rig.figure("/pid") + "/fd | grep '.seg (deleted)'");
        assertThat(datasets().get(0).required("data_bytes").asLong()).isZero();
        rig.ok("balefs-in-process warm mnt");
        assertThat(datasets().get(0).required("data_bytes").asLong()).isGreaterThan(10 << 20);
        assertThat(rig.warnings()).isEmpty();
    }

    /** The first releases had no change log, and recorded a write only in the index that is evicted. */
    @Test
    void aWriteOutlastsAnEvictionEvenIfOnlyAnIndexHadRecordedIt() throws IOException {
        String readFrozen = "balefs run src --freshness frozen -- cat src/file";
        rig.ok("echo old >src/file");
        rig.settle();
        rig.ok("balefs-in-process pack src; balefs mount src mnt --writable; echo new >mnt/file;"
                + "balefs-in-process unmount mnt");

        assertThat(rig.ok(EVICT + "src >/dev/null; " + readFrozen)).isEqualTo("new");

        rig.ok(FORGET_PATHS + "rm cache/balefs/data-v1/*.changes");
        assertThat(rig.ok(EVICT + "--all >/dev/null; " + readFrozen)).isEqualTo("new");
    }
}
