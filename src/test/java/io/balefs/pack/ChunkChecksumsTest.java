package io.balefs.pack;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.chunk.Blob;
import io.balefs.vfs.FakeClock;
import io.balefs.vfs.InProcessMount;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.IntBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.zip.CRC32C;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

final class ChunkChecksumsTest {
    @TempDir
    Path scratch;

    @Test
    void aPackRecordsTheChecksumOfEachChunkOfItsFilesAndARepackKeepsThem() throws IOException {
        Path source = Files.createDirectory(scratch.resolve("source"));
        for (int i = 0; i < 5; i++) {
            byte[] content = new byte[1_500_000];
            new Random(i).nextBytes(content);
            Files.write(source.resolve("large" + i), content);
        }
        assertRecorded(source, 2);
        Files.writeString(source.resolve("new"), "new");
        assertRecorded(source, 3);
    }

    private void assertRecorded(Path source, int shards) throws IOException {
        InProcessMount.pack(source, 4 << 20, false, false, new FakeClock());
        Path pack = scratch.resolve("source.balefs");
        Manifest manifest = Manifest.parse(Files.readAllBytes(pack.resolve("manifest.json")));
        assertThat(manifest.shards()).hasSize(shards);
        for (Manifest.Shard shard : manifest.shards()) {
            assertThat(shard.chunkChecksums().decode(shard.sizeBytes()))
                    .isEqualTo(checksumsOf(Files.readAllBytes(pack.resolve(shard.name()))));
        }
        assertThat(manifest.indexChecksums().decode(manifest.index().sizeBytes()))
                .isEqualTo(checksumsOf(
                        Files.readAllBytes(pack.resolve(manifest.index().name()))));
    }

    @ParameterizedTest
    @ValueSource(ints = {32, ChunkChecksums.CHUNK_BYTES, ChunkChecksums.CHUNK_BYTES + 1})
    void aHeaderThatIsWrittenLastCounts(int size) throws IOException {
        byte[] file = new byte[size];
        new Random(1).nextBytes(file);
        ChunkChecksums.Output out = new ChunkChecksums.Output(OutputStream.nullOutputStream());
        out.write(new byte[28]);
        out.write(file, 28, size - 28);
        assertThat(out.checksumsWithHeader(Arrays.copyOf(file, 28)).decode(size))
                .isEqualTo(checksumsOf(file));
    }

    @Test
    void checksumsThatDoNotFitTheFileCountAsNone() {
        assertThat(ChunkChecksums.CHUNK_BYTES).isEqualTo(Blob.CHUNK_BYTES);
        assertThat(new ChunkChecksums("not Base64!").decode(1).limit()).isZero();
        assertThat(new ChunkChecksums("AAAAAA==").decode(1).limit()).isOne();
        assertThat(new ChunkChecksums("AAAAAA==")
                        .decode(ChunkChecksums.CHUNK_BYTES + 1)
                        .limit())
                .isZero();
    }

    private static IntBuffer checksumsOf(byte[] file) {
        return IntBuffer.wrap(IntStream.iterate(
                        0, start -> start < file.length, start -> start + ChunkChecksums.CHUNK_BYTES)
                .map(start -> {
                    CRC32C crc = new CRC32C();
                    crc.update(file, start, Math.min(ChunkChecksums.CHUNK_BYTES, file.length - start));
                    return (int) crc.getValue();
                })
                .toArray());
    }
}
