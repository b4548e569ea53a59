package io.balefs.vfs;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.measure.report.Comparison;
import io.balefs.measure.report.Run;
import io.balefs.mount.MountSpec;
import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.Subprocess;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.OptionalLong;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * What each released format wrote must go on opening. Never change a fixture; add one for a new format, as
 * CONTRIBUTING.md describes.
 */
public class FixturesTest {
    /** A mount makes its key from the path and the inode of its source, which a copy of the fixture does not have. */
    private static final CacheKey SOURCE_KEY = CacheKey.NONE.with("source".getBytes(UTF_8));

    private static final MountSpec SETTINGS = InProcessMount.settings(Freshness.FROZEN, Duration.ZERO, 0);
    private static final byte[] LARGE = "large ".repeat(700_000).getBytes(UTF_8);

    /** Fills a directory with a source, its pack and a cache that has read both packed and unpacked files. */
    public static void main(String[] arguments) throws IOException {
        Path source = Files.createDirectories(Path.of(arguments[0], "source/directory"))
                .getParent();
        Files.writeString(source.resolve("directory/packed"), "packed");
        Files.write(source.resolve("large"), LARGE);
        Files.createSymbolicLink(source.resolve("link"), Path.of("directory/packed"));
        InProcessMount.pack(source, 4096, true, false, new FakeClock());
        Files.writeString(Files.createDirectory(source.resolve("later")).resolve("unpacked"), "unpacked");
        try (InProcessMount mount = InProcessMount.withSourceKey(
                SOURCE_KEY, source, source.resolveSibling("cache"), SETTINGS, new FakeClock())) {
            mount.vfs().newWarmJob(true, 0).run(List.of(""));
        }
    }

    private static void extract(String fixture, Path into) throws IOException {
        Subprocess.Outcome outcome = Subprocess.run(List.of(
                "tar", "--no-same-owner", "-C", into.toString(), "-xf", "src/test/resources/fixtures/" + fixture));
        assertThat(outcome.succeeded()).as(outcome.output()).isTrue();
    }

    private static Entry find(Vfs vfs, String path) throws IOException {
        Entry entry = vfs.getattr(Vfs.ROOT);
        for (Name name : SourcePath.of(path).names()) {
            entry = vfs.lookup(entry.id(), name);
        }
        return entry;
    }

    private static byte[] read(Vfs vfs, String path) throws IOException {
        Entry file = find(vfs, path);
        try (NativeBuffer buffer = NativeBuffer.allocate((int) file.size() + Vfs.READ_SLACK_BYTES)) {
            return buffer.toArray(0, vfs.read(file.id(), 0, buffer, 0, (int) file.size()));
        }
    }

    private static void assertPackedFilesAreServed(Vfs vfs) throws IOException {
        assertThat(read(vfs, "directory/packed")).asString(UTF_8).isEqualTo("packed");
        assertThat(read(vfs, "large")).isEqualTo(LARGE);
        assertThat(vfs.readlink(find(vfs, "link").id())).asString(UTF_8).isEqualTo("directory/packed");
    }

    @ParameterizedTest
    @ValueSource(strings = "format-1.tar.xz")
    void thePackOpens(String fixture, @TempDir Path scratch) throws IOException {
        extract(fixture, scratch);
        try (InProcessMount mount = new InProcessMount(
                scratch.resolve("source.balefs"),
                scratch.resolve("new-cache"),
                OptionalLong.empty(),
                SETTINGS,
                Clock.SYSTEM)) {
            assertPackedFilesAreServed(mount.vfs());
            assertThat(mount.warnings()).isEmpty();
        }
    }

    /** With the source empty and the shards gone, the answers can come only from the cache. */
    @ParameterizedTest
    @ValueSource(strings = "format-1.tar.xz")
    void theCacheOpens(String fixture, @TempDir Path scratch) throws IOException {
        extract(fixture, scratch);
        try (Stream<Path> files = Files.list(scratch.resolve("source.balefs"))) {
            for (Path shard :
                    files.filter(file -> file.toString().endsWith(".tar")).toList()) {
                Files.delete(shard);
            }
        }
        try (InProcessMount mount = InProcessMount.withSourceKey(
                SOURCE_KEY,
                Files.createDirectory(scratch.resolve("source")),
                scratch.resolve("cache"),
                SETTINGS,
                Clock.SYSTEM)) {
            assertPackedFilesAreServed(mount.vfs());
            assertThat(read(mount.vfs(), "later/unpacked")).asString(UTF_8).isEqualTo("unpacked");
            assertThat(mount.warnings()).isSubsetOf("pack_foreign");
        }
    }

    @Test
    void aSavedResultOpens() throws IOException {
        Run run = Run.read("src/test/resources/fixtures/result-1.json");

        assertThat(run.cases()).hasSize(8);
        assertThat(Comparison.of(run, run).findings).containsEntry("comparable", true);
    }
}
