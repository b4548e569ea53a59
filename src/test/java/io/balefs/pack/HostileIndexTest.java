package io.balefs.pack;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.pack.build.IndexWriter;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Name;
import io.balefs.util.TemporaryDirectory;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Bad indexes and manifests that a checksum does not catch, because whoever wrote them made the checksum too. */
class HostileIndexTest {
    private static final String GENERATION = "0".repeat(32);
    private static final Attributes DIRECTORY = attributes(Attributes.DIRECTORY, 0);
    private static final Attributes FILE = attributes(Attributes.REGULAR, 10);
    private static final PackEntry ROOT = PackEntry.self(0, Name.EMPTY, DIRECTORY, 0);
    static final byte[] VALID = valid();

    private static Attributes attributes(int type, long size) {
        return Attributes.builder()
                .mode(type | 0644)
                .links(1)
                .inode(1)
                .size(size)
                .blockSize(4096)
                .build();
    }

    private static PackEntry packed(int directory, String name, Attributes attributes, int shard) {
        return PackEntry.packed(
                directory, Name.of(name), attributes, new DataLocation(shard, 0, new Checksums.Whole(0)));
    }

    private static byte[] valid() {
        List<PackEntry> entries = new ArrayList<>(List.of(
                ROOT,
                PackEntry.subdirectory(0, Name.of("sub"), DIRECTORY, 1),
                PackEntry.self(1, Name.of("sub"), DIRECTORY, 0)));
        for (int i = 0; i < 70; i++) {
            entries.add(packed(i % 2, "f" + i, FILE, 0));
        }
        entries.sort(Comparator.comparingInt(PackEntry::directory).thenComparingLong(PackEntry::hash));
        return write(entries);
    }

    private static byte[] write(List<PackEntry> entries) {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-");
                Fd file = Fd.open(scratch.path() + "/index", Fd.O_RDWR | Fd.O_CREAT);
                Fd fences = Fd.open(scratch.path() + "/fences", Fd.O_RDWR | Fd.O_CREAT)) {
            IndexWriter writer = new IndexWriter(GENERATION, file, fences);
            for (PackEntry entry : entries) {
                writer.add(entry);
            }
            writer.finish();
            return FdStreams.readAll(scratch.path() + "/index");
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static Manifest manifestOf(String index, long size) {
        return new Manifest(
                GENERATION,
                new Manifest.Part(index, size),
                List.of(new Manifest.Shard("shard", 1, 1, 8, "/tar", 1, ChunkChecksums.NONE)),
                new Manifest.Recipe(1, 1, List.of("*.tmp")),
                "",
                true,
                1);
    }

    /** Takes every checksum as passed, and refuses ranges outside the file as the real store does. */
    private static PackIndex open(byte[] file) throws IOException {
        return PackIndex.open(manifestOf("index", file.length), (part, offset, into, at, length, check) -> {
            if (offset < 0 || offset > file.length - length) {
                throw new PackFormatException("outside the file");
            }
            into.bytes().put(at, file, (int) offset, length);
            check.passes();
        });
    }

    static List<PackEntry> hostileEntries() {
        return List.of(
                packed(0, "..", FILE, 0),
                packed(0, "../../etc/passwd", FILE, 0),
                packed(0, "a\0b", FILE, 0),
                packed(0, "negative", attributes(Attributes.REGULAR, -1), 0),
                packed(0, "negative shard", FILE, -1),
                PackEntry.subdirectory(0, Name.of("loop"), DIRECTORY, 0),
                PackEntry.unpacked(0, Name.of("no target"), attributes(Attributes.SYMLINK, 0)),
                PackEntry.unpacked(0, Name.of("no type"), attributes(0, 0)));
    }

    @ParameterizedTest
    @MethodSource("hostileEntries")
    void anEntryThatCouldMisleadIsRefused(PackEntry hostile) throws IOException {
        PackIndex index = open(write(List.of(ROOT, hostile)));
        assertThatThrownBy(() -> index.after(0, 0, 10)).isInstanceOf(PackFormatException.class);
    }

    @Test
    void theValidIndexIsReadWhole() throws IOException {
        assertThat(readAll(VALID)).hasSize(71).contains("sub/f1", "f0");
    }

    @Property(tries = 3000, seed = "1")
    void anyChangeGivesSafePathsOrDamage(
            @ForAll @IntRange(max = 1 << 20) int where, @ForAll int value, @ForAll boolean nearAnEnd)
            throws IOException {
        byte[] file = VALID.clone();
        int span = file.length - Integer.BYTES;
        // The header is at the start and the fences are at the end.
        int at = nearAnEnd ? Math.floorMod(where % 110 - 80, span) : where % span;
        ByteBuffer.wrap(file).order(ByteOrder.LITTLE_ENDIAN).putInt(at, value);
        try {
            assertThat(readAll(file)).noneMatch(path -> ("/" + path + "/").contains("/../") || path.startsWith("/"));
        } catch (PackFormatException e) {
            assertThat(e).message().isNotBlank();
        }
    }

    static List<String> readAll(byte[] file) throws IOException {
        PackIndex index = open(file);
        List<String> paths = new ArrayList<>();
        index.scan((path, entry) -> {}, damage -> {});
        for (int directory = 0; directory < 2; directory++) {
            for (PackIndex.Found found : index.after(directory, 0, 1000)) {
                index.find(directory, found.entry().name());
                paths.add(index.pathOf(found.entry()).toString());
            }
        }
        return paths;
    }

    @ParameterizedTest
    @ValueSource(strings = {"../../etc/passwd", "/etc/passwd", "..", ""})
    void aManifestCannotNameAFileOutsideThePack(String name) throws IOException {
        String manifest = new String(manifestOf("NAME", 1).toJson(), UTF_8);
        assertThat(Manifest.parse(manifest.getBytes(UTF_8)).index().name()).isEqualTo("NAME");
        assertThatThrownBy(() -> Manifest.parse(manifest.replace("NAME", name).getBytes(UTF_8)))
                .isInstanceOf(PackFormatException.class);
    }

    @ParameterizedTest
    @CsvSource({"/tar, ''", "/tar, relative"})
    void aManifestWithAnUnusablePathIsDamaged(String valid, String unusable) throws IOException {
        byte[] json = new String(manifestOf("index", 1).toJson(), UTF_8)
                .replace(valid, unusable)
                .getBytes(UTF_8);
        assertThatThrownBy(() -> Manifest.parse(json)).isInstanceOf(PackFormatException.class);
    }
}
