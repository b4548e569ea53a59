package io.balefs.pack;

import io.balefs.sys.NativeBuffer;
import java.io.IOException;

/** The bytes of a pack's index and shards. The mount puts its data cache behind this. */
public interface PackFiles {
    /** The part number of the index; shards count from 0. */
    int INDEX = -1;

    /** The part number of a shard's checksums, and the other way round. */
    static int sumsOf(int shard) {
        return -2 - shard;
    }

    /** Decides whether bytes that have been read are the right ones. */
    interface Check {
        boolean passes();
    }

    /**
     * Reads a range into a buffer that has a page to spare after it.
     *
     * @throws PackDamage if the range cannot be had in a form that passes the check
     */
    void read(int part, long offset, NativeBuffer into, int at, int length, Check check) throws IOException;
}
