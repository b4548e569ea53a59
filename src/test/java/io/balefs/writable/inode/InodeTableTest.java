package io.balefs.writable.inode;

import static io.balefs.writable.inode.SlabFixture.attributes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

final class InodeTableTest {
    private static final Link LINK = new Link(Inode.ROOT_ID, Name.of("file"));
    private static final Attributes FILE = attributes(Attributes.REGULAR, 7, 1, 10);

    private SlabFixture shared;

    private record Checks(boolean outdated, boolean open) implements InodeTable.BindingChecks {
        @Override
        public boolean isOutdated(Attributes version) {
            return outdated;
        }

        @Override
        public boolean hasHandles(long inodeId) {
            return open;
        }
    }

    @BeforeEach
    void open() throws IOException {
        shared = new SlabFixture();
    }

    @AfterEach
    void close() {
        shared.close();
    }

    /** A successor takes over the memory of a released daemon, so these offsets must never change. */
    @Test
    void theCellsHaveTheReleasedLayout() throws IOException {
        long inodeId = shared.table.registerCachedFile(LINK, FILE, 99, true, true, new Checks(false, false));
        SharedSlab slab = shared.slab;
        assertThat(inodeId).isEqualTo(2L << 32 | 2);
        assertThat(List.of(slab.getInt(0, 0), slab.getInt(0, 4))).containsExactly(1, 4);
        assertThat(List.of(slab.getLong(0, 8), slab.getLong(0, 16), slab.getLong(0, 24)))
                .containsExactly(1L, 1L, 0L);
        assertThat(IntStream.of(0, 4, 48, 52, 60).map(at -> slab.getInt(2, at)))
                .containsExactly(1, 3, Attributes.REGULAR, 8 | 32, Inode.contentsDigestOf(FILE));
        assertThat(IntStream.of(8, 16, 24, 32, 40).mapToLong(at -> slab.getLong(2, at)))
                .containsExactly(inodeId, 7L, 1L, 99L, FILE.versionDigest());
        assertThat(IntStream.of(0, 4, 8, 16, 20, 24).map(at -> slab.getInt(3, at)))
                .containsExactly(2, 0, 1, 4, 0, 0x656C6966);
    }

    @Test
    void theMemoryOfANewerReleaseIsRefused() {
        shared.slab.putInt(0, 0, 2);
        assertThatThrownBy(shared::restart).isInstanceOf(UserError.class);
    }

    @Test
    void theCacheBindsNeitherAnOutdatedVersionNorAFileThatIsOpenOnTheSource() throws IOException {
        long inodeId = shared.table.registerNew(LINK, FILE);
        for (Checks checks : List.of(new Checks(true, false), new Checks(false, true))) {
            assertThat(shared.table.registerCachedFile(LINK, FILE, 99, true, false, checks))
                    .isEqualTo(Inode.NO_ID);
        }
        assertThat(shared.table.findByNumber(FILE)).matches(inode -> inode.id() == inodeId && !inode.isBound());
    }

    @Test
    void inodesAreFoundAfterTheSlabAndTheIndexHaveGrown() throws IOException {
        // With the longest name an inode takes eight cells, so these do not fit in one segment of 2^18 cells.
        long[] inodeIds = new long[33_000];
        Link link = new Link(Inode.ROOT_ID, Name.of("n".repeat(255)));
        for (int i = 0; i < inodeIds.length; i++) {
            inodeIds[i] = shared.table.registerNew(link, attributes(Attributes.REGULAR, i, 1, 0));
        }
        for (int daemon = 0; daemon < 2; daemon++) {
            assertThat(IntStream.range(0, inodeIds.length)
                            .mapToLong(i -> shared.table
                                    .findByNumber(attributes(Attributes.REGULAR, i, 1, 0))
                                    .id())
                            .toArray())
                    .isEqualTo(inodeIds);
            assertThat(shared.table.links(inodeIds[inodeIds.length - 1])).containsExactly(link);
            shared.restart();
        }
    }

    @Test
    void aSuccessorReusesFreedCellsButNotTheirIds() throws IOException {
        long first = shared.table.registerNew(LINK, FILE);
        int end = shared.slab.end();
        shared.table.forget(first, 1);
        shared.restart();
        assertThat(shared.table.registerNew(LINK, FILE)).isNotEqualTo(first);
        assertThat(shared.table.getIfPresent(first)).isNull();
        assertThat(shared.slab.end()).isEqualTo(end);
    }

    @Test
    void aThreadThatCallsAfterCloseFindsNothingAndChangesNothing() throws IOException {
        InodeTable old = shared.table;
        long inodeId = old.registerNew(LINK, FILE);
        Inode inode = old.get(inodeId);
        shared.restart();
        old.forget(inodeId, 1);
        assertThat(old.findByNumber(FILE)).isNull();
        assertThat(old.isLatestLink(inode, LINK)).isFalse();
        assertThatThrownBy(() -> old.registerDirect(LINK, FILE, false)).isInstanceOf(ErrnoException.class);
        assertThat(shared.table.get(inodeId)).isEqualTo(inode);
    }
}
