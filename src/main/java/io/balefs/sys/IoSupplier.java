package io.balefs.sys;

import java.io.IOException;

/** Work that gives a value and may fail like I/O. */
public interface IoSupplier<T> {
    T run() throws IOException;
}
