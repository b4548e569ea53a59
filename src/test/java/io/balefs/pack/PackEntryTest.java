package io.balefs.pack;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The stored form of an entry, and the accessors for each meaning of its fields. */
class PackEntryTest {
    private static final Name NAME = Name.of("name");
    private static final Attributes DIRECTORY =
            Attributes.builder().mode(Attributes.DIRECTORY | 0755).build();

    private static PackEntry packed(long size, Checksums checksums) {
        Attributes file =
                Attributes.builder().mode(Attributes.REGULAR | 0644).size(size).build();
        return PackEntry.packed(3, NAME, file, new DataLocation(7, 512, checksums));
    }

    private static ByteBuffer stored(PackEntry entry) {
        return ByteBuffer.wrap(entry.encode()).order(ByteOrder.LITTLE_ENDIAN);
    }

    @Test
    void aSmallFileStoresItsShardOffsetAndChecksum() throws IOException {
        PackEntry entry =
                packed(PackEntry.MAX_SMALL_BYTES, new Checksums.Whole(-5)).withNoAcl(true);
        ByteBuffer bytes = stored(entry);

        assertThat(List.of(bytes.getInt(8), bytes.getInt(20), bytes.getInt(32))).containsExactly(3, 7, -5);
        assertThat(bytes.getLong(24)).isEqualTo(512);
        assertThat(bytes.getShort(38)).isEqualTo((short) 1);
        assertThat(PackEntry.decode(bytes.array())).isEqualTo(entry);
        assertThat(entry.checksum()).isEqualTo(-5);
    }

    @Test
    void aLargeFileStoresThePositionOfItsFirstChecksumUnsigned() throws IOException {
        Checksums pieces = new Checksums.Pieces(3_000_000_000L);
        PackEntry entry =
                PackEntry.decode(packed(PackEntry.MAX_SMALL_BYTES + 1, pieces).encode());

        assertThat(entry.checksums()).isEqualTo(pieces);
        assertThatIllegalStateException().isThrownBy(entry::checksum);
    }

    @Test
    void directoriesUseTheShardFieldButHaveNoShard() {
        PackEntry subdirectory = PackEntry.subdirectory(2, NAME, DIRECTORY, 9);
        PackEntry self = PackEntry.self(9, NAME, DIRECTORY, 2);

        assertThat(stored(subdirectory).getInt(20))
                .isEqualTo(subdirectory.subdirectory())
                .isEqualTo(9);
        assertThat(stored(self).getInt(20)).isEqualTo(self.parent()).isEqualTo(2);
        assertThatIllegalStateException().isThrownBy(subdirectory::shard);
        assertThatIllegalStateException().isThrownBy(subdirectory::parent);
        assertThatIllegalStateException().isThrownBy(self::subdirectory);
    }

    @Test
    void partIdsAreReusedAndEqualByValue() {
        assertThat(PartId.shard(300)).isSameAs(PartId.shard(300));
        assertThat(PartId.shard(100_000)).isEqualTo(PartId.shard(100_000)).hasSameHashCodeAs(PartId.shard(100_000));
        assertThat(List.of(PartId.INDEX, PartId.shard(0), PartId.sumsOf(0), PartId.shard(1)))
                .doesNotHaveDuplicates();
    }

    @Test
    void theChecksumsOfASmallFilesPiecesFollowItsName() throws IOException {
        PackEntry entry = packed(PackEntry.PIECE_BYTES + 1, new Checksums.Whole(5, IntBuffer.wrap(new int[] {6, -7})));
        ByteBuffer bytes = stored(entry);

        assertThat(bytes.getShort(38)).isEqualTo((short) 2);
        assertThat(bytes.getInt(PackEntry.BYTES + NAME.bytes().length + 4)).isEqualTo(-7);
        assertThat(PackEntry.decode(bytes.array())).isEqualTo(entry);
        assertThatExceptionOfType(PackFormatException.class)
                .isThrownBy(() -> PackEntry.decode(Arrays.copyOf(bytes.array(), bytes.capacity() - 1)));
    }
}
