package io.balefs.vfs.api;

import io.balefs.sys.Fd;
import java.io.IOException;

/** Lets a mount's /dev/fuse descriptor be passed to a helper process, which then sends notifications on it. */
public interface DeviceLender {
    /** Must neither wait nor keep the descriptor. */
    interface Borrower<T> {
        T use(Fd device) throws IOException;
    }

    <T> T lendDevice(Borrower<T> borrower) throws IOException;
}
