package io.balefs.writable.inode;

import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import java.io.IOException;

/** Shared memory that a test can hand from one daemon to the next. */
final class SlabFixture implements AutoCloseable {
    /** The slab does not start at the beginning of its file on a mount either. */
    private static final long OFFSET_BYTES = 4096;

    private final Fd memory = Fd.memoryFile("slab");

    SharedSlab slab;
    InodeTable table;
    Handles handles;

    SlabFixture() throws IOException {
        open();
    }

    static Attributes attributes(int type, long number, int links, long size) {
        return Attributes.builder()
                .mode(type | 0644)
                .inode(number)
                .links(links)
                .size(size)
                .build();
    }

    /** Opens the same memory anew. Closing stores nothing, so the successor sees what it would after a kill. */
    void restart() throws IOException {
        closeDaemon();
        open();
    }

    int countCells(SharedSlab.Kind kind) {
        int count = 0;
        for (int cell = SharedSlab.FIRST_CELL; cell < slab.end(); cell++) {
            count += slab.is(cell, kind) ? 1 : 0;
        }
        return count;
    }

    private void open() throws IOException {
        slab = SharedSlab.open(memory, OFFSET_BYTES);
        table = InodeTable.open(slab);
        handles = Handles.open(slab);
    }

    private void closeDaemon() {
        handles.close();
        table.close();
        slab.close();
    }

    @Override
    public void close() {
        closeDaemon();
        memory.close();
    }
}
