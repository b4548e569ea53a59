package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** How many requests and bytes a mount costs its source. simfs plays the source and counts them. */
final class SourceLoadTest {
    private static final int FILES = 5000;
    private static final long MIB = 1 << 20;

    @RegisterExtension
    final Rig rig = new Rig();

    /** Serves an image dataset at {@code shared/data}, and returns the names of its files. */
    private List<String> serveImages(int files, int medianBytes) throws IOException {
        List<String> names = rig.buildOnce(
                "server/data", List.of(files, medianBytes), () -> rig.images("server/data", files, medianBytes));
        rig.simulate();
        return names;
    }

    private Rig.Counts mountAndRead(String options, List<String> names) throws IOException {
        return rig.load(() -> {
            rig.ok("balefs mount shared/data mnt --check-rate 0 " + options);
            rig.epoch("mnt", "server/data", names);
            return rig.ok("balefs unmount mnt");
        });
    }

    @Test
    void aPackedEpochAsksAlmostNothingAndIsCachedForTheNextMount() throws IOException {
        List<String> names = serveImages(FILES, 4096);
        rig.ok("balefs-in-process pack shared/data");

        assertThat(mountAndRead("", names).metadataRequests()).isLessThan(FILES / 50);
        assertThat(mountAndRead("", names).bytesRead()).isLessThan(MIB);
    }

    @Test
    void withoutAPackLaterMountsLeaveTheSourceAlone() throws IOException {
        List<String> names = serveImages(FILES, 4096);

        // A reader and a prefetch may reach a file at the same time, and then both open the file.
        assertThat(mountAndRead("", names).opens()).isBetween((long) FILES, FILES + 10L);
        Rig.Counts later = mountAndRead("", names);

        assertThat(later.metadataRequests()).isLessThan(FILES / 50);
        assertThat(later.bytesRead()).isZero();
        assertThat(Integer.parseInt(rig.ok("find cache -type f | wc -l"))).isLessThan(30);
    }

    @Test
    void aFirstEpochWithoutAPackClaimsNoSavingAndShowsOneRequestAFile() throws IOException {
        List<String> names = serveImages(400, 2000);
        rig.ok("balefs mount shared/data mnt");

        rig.epoch("mnt", "server/data", names);

        assertThat(rig.figure("/served/requests_saved")).isZero();
        assertThat(rig.figure("/source_load/metadata_requests")).isBetween(400L, 750L);
    }

    @Test
    void aCompleteListingAnswersMisses() throws IOException {
        serveImages(100, 100);
        rig.ok("balefs mount shared/data mnt; ls mnt/class000");

        Rig.Counts load = rig.load(() -> rig.ok("for n in {1..500}; do test ! -e mnt/class000/$n; done"));

        assertThat(load.metadataRequests()).isLessThan(5);
    }

    @Test
    void listingDoesNotStat() throws IOException {
        serveImages(500, 100);
        rig.ok("balefs mount shared/data mnt");

        assertThat(rig.load(() -> rig.ok("ls -f mnt/class000")).metadataRequests())
                .isLessThan(20);
    }

    @ParameterizedTest
    @CsvSource({"8, true", "0, false"})
    void aBusyDirectoryIsPrefetched(int prefetchLimit, boolean expected) throws IOException {
        List<String> names = serveImages(500, 1000);
        rig.ok("balefs mount shared/data mnt --fetch-ahead " + prefetchLimit);

        rig.epoch("mnt", "server/data", names.subList(0, 40));
        rig.ok("sleep 1");

        assertThat(rig.figure("/served/files_fetched_ahead") > 0).isEqualTo(expected);
        assertThat(rig.figure("/served/files_fetched_ahead")).isLessThanOrEqualTo(8 * 40);
    }

    @Test
    void aJobThatReadsLittlePullsLittle() throws IOException {
        List<String> names = serveImages(FILES, 40_000);
        rig.ok("balefs-in-process pack shared/data");
        List<String> few = names.subList(0, 50);

        Rig.Counts load = rig.load(() ->
                rig.ok("balefs mount shared/data mnt") + rig.epoch("mnt", "server/data", few) + rig.ok("sleep 1"));

        assertThat(load.bytesRead()).isLessThan(64 * MIB + 20 * rig.epoch("mnt", "server/data", few));
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "--no-packs"})
    void aCacheOfHalfTheDataServesAboutHalfAndKeepsItsSize(String options) throws IOException {
        List<String> names = new ArrayList<>(serveImages(FILES, 20_000));
        rig.ok("balefs-in-process pack shared/data");
        long bytes = rig.epoch("server/data", "server/data", names);

        mountAndRead("--cache-size " + bytes / 2 + " " + options, names);
        for (int epoch = 2; epoch <= 3; epoch++) {
            Collections.shuffle(names, new Random(epoch));
            rig.ok("balefs mount shared/data mnt --cache-size " + bytes / 2 + " " + options);
            rig.epoch("mnt", "server/data", names);

            assertThat(rig.figure("/served/reads_from_source")).isBetween(FILES * 45L / 100, FILES * 62L / 100);
            assertThat(Long.parseLong(rig.ok("du -sB1 cache/balefs | cut -f1"))).isLessThanOrEqualTo(bytes / 2);
            rig.ok("balefs unmount mnt");
        }
    }

    @Test
    void aCacheSizeOfZeroKeepsNoData() throws IOException {
        mountAndRead("--cache-size 0", serveImages(200, 20_000));

        assertThat(rig.ok("find cache -name '*.seg'")).isEmpty();
    }

    @Test
    void dataOutOfUseGivesWayToANewDataset() throws IOException {
        rig.simulate();
        List<String> old = rig.images("src", 1500, 20_000);
        List<String> names = rig.images("server/data", 1000, 20_000);
        rig.settle();
        rig.ok("balefs mount src mnt --cache-size 32M");
        rig.epoch("mnt", "src", old);
        rig.ok("balefs unmount mnt");

        mountAndRead("--cache-size 32M", names);

        assertThat(mountAndRead("--cache-size 32M", names).opens()).isLessThan(20);
    }

    @Test
    void twoMountsAtOnceShareOneCopy() throws IOException {
        List<String> names = serveImages(2000, 10_000);
        List<String> others = rig.images("src", 2000, 10_000);
        rig.ok("balefs-in-process pack shared/data; mkdir mnt3");
        rig.ok("""
                balefs mount shared/data mnt & balefs mount shared/data mnt2 & balefs mount src mnt3 & wait
                diff -r server/data mnt & first=$!
                diff -r server/data mnt2 & second=$!
                diff -r src mnt3; wait $first; wait $second""");

        long both = rig.epoch("mnt", "server/data", names) + rig.epoch("mnt3", "src", others);
        assertThat(rig.figure("/cache/staged_bytes") + rig.figure("mnt2", "/cache/staged_bytes"))
                .isBetween(both * 4 / 10, both * 6 / 10);
    }

    @ParameterizedTest
    @ValueSource(strings = {"f.read()", "mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)"})
    void eightRanksLoadingOneFileCauseOneFetch(String readExpression) throws IOException {
        rig.buildOnce("server/data", () -> rig.ok("head -c 96M /dev/urandom >server/data/weights"));
        rig.simulate();
        // The ranks share one output file, and an unbuffered print would write the number and the newline separately.
        String load = "python3 -c 'import mmap, sys, zlib; f = open(sys.argv[1], \"rb\"); "
                + "sys.stdout.write(\"%d\\n\" % zlib.crc32(" + readExpression + "))' ";
        String ranks = "balefs mount shared/data mnt; (for rank in {1..8}; do " + load
                + "mnt/weights & done; wait) >sums; balefs unmount mnt";

        assertThat(rig.load(() -> rig.ok(ranks)).bytesRead()).isBetween(96 * MIB, 105 * MIB);
        assertThat(Files.readAllLines(rig.path("sums"))).hasSize(8).containsOnly(rig.ok(load + "server/data/weights"));
        assertThat(rig.load(() -> rig.ok(ranks)).bytesRead()).isZero();
    }
}
