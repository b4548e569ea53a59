package io.balefs.pack;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import java.io.IOException;

/**
 * Reads ranges of a pack's parts. {@link PackReader} reads them from the pack directory, and a mount puts its data
 * cache in front of that reader. The caller's check is passed down so that a cache can drop a bad copy and read again.
 */
public interface PackFiles {

    /** Decides whether the bytes that have just been read into the buffer are the right ones. */
    interface Check {
        boolean passes();
    }

    /**
     * Reads a range of a part into a buffer, which must have a page to spare after the range.
     *
     * @throws PackFormatException if the range cannot be had in a form that passes the check
     */
    @MayRestart
    void read(PartId part, long offset, NativeBuffer into, int at, int length, Check check) throws IOException;
}
