package io.balefs.writable.inode;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Name;
import java.io.IOException;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

final class InodeLinksTest {
    private SlabFixture shared;
    private InodeLinks links;
    private int inodeCell;

    @BeforeEach
    void open() throws IOException {
        shared = new SlabFixture();
        links = new InodeLinks(shared.slab);
        inodeCell = shared.slab.allocate();
    }

    @AfterEach
    void close() {
        shared.close();
    }

    private static Link link(long parentId) {
        return new Link(parentId, Name.of("name"));
    }

    @Test
    void aNameOfAnyLengthComesBackAndTakesOneCellForFortyBytes() throws IOException {
        for (int length = 1; length <= Name.MAX_BYTES; length++) {
            byte[] name = new byte[length];
            new Random(length).nextBytes(name);
            Link link = new Link(length, new Name(name));
            links.replaceAll(inodeCell, link);
            assertThat(links.of(inodeCell)).containsExactly(link);
            assertThat(shared.countCells(SharedSlab.Kind.LINK)).isEqualTo((length + 39) / 40);
        }
    }

    @Test
    void aLinkThatIsAddedAgainMovesToTheFront() throws IOException {
        for (long parentId : new long[] {1, 2, 3, 2}) {
            links.add(inodeCell, link(parentId));
        }
        assertThat(links.of(inodeCell)).containsExactly(link(2), link(3), link(1));
        assertThat(links.isLatest(inodeCell, link(3))).isFalse();
        links.remove(inodeCell, link(2));
        assertThat(links.parentId(inodeCell)).isEqualTo(3);
    }

    @Test
    void theOldestLinksAreDroppedAndClearingFreesTheRest() throws IOException {
        for (long parentId = 1; parentId <= 20; parentId++) {
            links.add(inodeCell, link(parentId));
        }
        assertThat(links.of(inodeCell))
                .hasSize(InodeLinks.MAX_LINKS)
                .startsWith(link(20))
                .endsWith(link(5));
        links.clear(inodeCell);
        assertThat(links.parentId(inodeCell)).isEqualTo(Inode.NO_ID);
        assertThat(shared.countCells(SharedSlab.Kind.LINK)).isZero();
    }
}
