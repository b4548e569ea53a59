package io.balefs.sys;

import java.io.IOException;

/** Work that gives no value and may fail like I/O. */
public interface IoAction {
    void run() throws IOException;
}
