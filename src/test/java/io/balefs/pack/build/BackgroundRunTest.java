package io.balefs.pack.build;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.balefs.autopack.ManualClock;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackFixture;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.IoSupplier;
import io.balefs.util.TaskRank;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The packer in the background: a series of runs, each of which gets only a few requests. */
class BackgroundRunTest {
    private static final int DIRECTORIES = 100;
    private static final int FILES = 4 * DIRECTORIES;
    private static final int UNLIMITED = Integer.MAX_VALUE;
    private static final long SERIES = 1_000_000;

    @TempDir
    Path scratch;

    private final ManualClock clock = new ManualClock(Duration.ofSeconds(5));
    private final Map<String, byte[]> cache = new ConcurrentHashMap<>();
    private Path source;
    private Path pack;

    /** One run, which is told to stop after so many calls. */
    private class Run implements BackgroundHost, SourceMetrics.Interceptor {
        final SourceMetrics metrics = new SourceMetrics();
        final AtomicInteger callsLeft;
        final AtomicInteger written = new AtomicInteger();
        long series = SERIES;
        long estimatedBytes;
        PackProgress progress;

        Run(int calls) {
            callsLeft = new AtomicInteger(calls);
            metrics.intercept(this);
        }

        boolean finishes() throws IOException {
            PackOptions options =
                    new PackOptions(UnaryOperator.identity(), false, false, false, false, null, TaskRank.SINGLE_TASK);
            try (PosixSource opened = PosixSource.open(source.toString(), metrics)) {
                Packer packer = new Packer(opened, options, clock, this);
                progress = packer.progress();
                packer.pack(pack.toString());
                return true;
            } catch (InterruptedIOException e) {
                return false;
            }
        }

        @Override
        public <T> T around(Call call, Object path, IoSupplier<T> work) throws IOException {
            callsLeft.decrementAndGet();
            return work.run();
        }

        @Override
        public long seriesStartedAtMillis() {
            return series;
        }

        @Override
        public String scratchPath() {
            return scratch.toString();
        }

        @Override
        public boolean isStopping() {
            return callsLeft.get() < 0;
        }

        @Override
        public void beforeListing(SourcePath directory) {}

        @Override
        public void beforeCopying(long entries, long bytes) {
            estimatedBytes = bytes;
        }

        @Override
        public void beforeWriting(long bytes) throws IOException {
            written.incrementAndGet();
        }

        @Override
        public byte[] cachedBytes(SourcePath path, Attributes version) {
            return cache.get(path + " " + version.versionDigest());
        }

        @Override
        public void offerBytes(SourcePath path, Attributes version, byte[] bytes) {
            cache.put(path + " " + version.versionDigest(), bytes);
        }
    }

    /** Each directory has two samples of two files. */
    @BeforeEach
    void writeSource() throws IOException {
        source = scratch.resolve("data");
        pack = scratch.resolve("data.balefs");
        for (int i = 0; i < DIRECTORIES; i++) {
            Path directory = Files.createDirectories(source.resolve("d" + (100 + i)));
            for (String name : List.of("a.cls", "a.jpg", "b.cls", "b.jpg")) {
                Files.writeString(directory.resolve(name), (i + name).repeat(100));
            }
        }
    }

    private Run stoppedAfterWriting(int members) throws IOException {
        Run run = new Run(UNLIMITED) {
            @Override
            public boolean isStopping() {
                return written.get() >= members;
            }
        };
        assertThat(run.finishes()).isFalse();
        return run;
    }

    private Manifest manifest() throws IOException {
        return Manifest.parse(Files.readAllBytes(pack.resolve("manifest.json")));
    }

    private List<Path> filesInPack(String part) throws IOException {
        try (Stream<Path> all = Files.walk(pack)) {
            return all.filter(path -> path.getFileName().toString().contains(part))
                    .toList();
        }
    }

    @Test
    void runsThatAreShorterThanTheCrawlAddUpAndWriteEachMemberOnce() throws IOException {
        int written = 0;
        int runs = 0;
        for (boolean finished = false; !finished; runs++) {
            assertThat(runs).isLessThan(40);
            Run run = new Run(400);
            finished = run.finishes();
            written += run.written.get();
        }

        assertThat(runs).isGreaterThan(5);
        assertThat(written).isEqualTo(FILES + DIRECTORIES);
        assertThat(PackFixture.verify(source, pack)).isEmpty();
        assertThat(manifest().startedAtMillis()).isEqualTo(SERIES);
        assertThat(filesInPack("work-")).isEmpty();
        assertThat(filesInPack(".tar")).hasSameSizeAs(manifest().shards()).allSatisfy(shard -> {
            List<String> names = namesIn(shard);
            assertThat(names.stream().filter(name -> name.endsWith(".cls")).map(name -> name.replace("cls", "jpg")))
                    .containsExactlyElementsOf(
                            names.stream().filter(name -> name.endsWith(".jpg")).toList());
        });
    }

    private static List<String> namesIn(Path shard) throws IOException {
        Process tar = new ProcessBuilder("tar", "-tf", shard.toString()).start();
        return new ArrayList<>(
                new String(tar.getInputStream().readAllBytes(), UTF_8).lines().toList());
    }

    @Test
    void aRunThatDiesKeepsWhatItHadAtItsLastCheckpoint() throws IOException {
        Run dying = new Run(UNLIMITED) {
            @Override
            public void beforeWriting(long bytes) throws IOException {
                clock.advance(Duration.ofMillis(100).toNanos());
                if (written.incrementAndGet() == 200) {
                    throw new InterruptedIOException();
                }
            }
        };
        assertThat(dying.finishes()).isFalse();
        Run next = new Run(UNLIMITED);

        assertThat(next.finishes()).isTrue();
        assertThat(next.written.get()).isBetween(300, 400);
        assertThat(PackFixture.verify(source, pack)).isEmpty();
    }

    @Test
    void cachedBytesAreUsedOnlyForTheirOwnVersion() throws IOException {
        Run first = new Run(UNLIMITED);
        assertThat(first.finishes()).isTrue();
        assertThat(first.estimatedBytes).isCloseTo(manifest().sizeBytes(), withinPercentage(20));
        assertThat(first.metrics.bytesWritten()).isGreaterThan(manifest().sizeBytes());
        Files.move(pack, scratch.resolve("old"));
        Files.writeString(source.resolve("d150/a.jpg"), "edited");
        Run second = new Run(UNLIMITED);

        assertThat(second.finishes()).isTrue();
        assertThat(second.metrics.bytesRead()).isLessThan(2000);
        assertThat(PackFixture.verify(source, pack)).isEmpty();
    }

    @Test
    void aNewSeriesChecksTheOldOnesWorkAndKeepsWhatIsUnchanged() throws IOException {
        Run stopped = stoppedAfterWriting(250);
        Files.writeString(source.resolve("d100/a.jpg"), "edited");
        Files.writeString(source.resolve("d101/new"), "added");
        Run next = new Run(UNLIMITED);
        next.series++;

        assertThat(next.finishes()).isTrue();
        assertThat(stopped.written.get() + next.written.get()).isEqualTo(FILES + DIRECTORIES + 3);
        assertThat(PackFixture.verify(source, pack)).isEmpty();
    }

    @Test
    void aDirectoryThatWasClosedAfterItsListingStaysOutOfThePack() throws IOException {
        stoppedAfterWriting(10);
        Files.setPosixFilePermissions(source.resolve("d190"), PosixFilePermissions.fromString("rwx------"));
        Run next = new Run(UNLIMITED);

        assertThat(next.finishes()).isTrue();
        assertThat(next.progress.leftOut().count(PackProgress.Reason.RESTRICTED))
                .isEqualTo(4);
    }

    @Test
    void damagedLogsOnlyCostTheirWork() throws IOException {
        stoppedAfterWriting(100);
        for (Path log : filesInPack("ledger-")) {
            byte[] bytes = Files.readAllBytes(log);
            bytes[bytes.length / 2] ^= 1;
            Files.write(log, bytes);
        }

        assertThat(new Run(UNLIMITED).finishes()).isTrue();
        assertThat(PackFixture.verify(source, pack)).isEmpty();
    }

    @Test
    void discardingUnpublishedWorkLeavesThePublishedPack() throws IOException {
        assertThat(new Run(UNLIMITED).finishes()).isTrue();
        String[] published = pack.toFile().list();
        for (int i = 0; i < 20; i++) {
            Files.writeString(source.resolve("d100/new" + i), "added");
        }
        stoppedAfterWriting(10);
        assertThat(pack.toFile().list()).hasSize(published.length + 2);

        try (PackDirectory directory = PackDirectory.open(pack.toString(), new SourceMetrics())) {
            directory.discardUnpublished();
        }
        assertThat(pack.toFile().list()).containsExactlyInAnyOrder(published);
    }
}
