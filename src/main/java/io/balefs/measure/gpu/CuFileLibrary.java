package io.balefs.measure.gpu;

/**
 * libcufile. A status is a struct of two ints returned by value, which both supported ABIs put in one register: the
 * library's own error is the low half of the long.
 */
public interface CuFileLibrary {
    long cuFileDriverOpen();

    long cuFileHandleRegister(long handle, long description);

    void cuFileHandleDeregister(long handle);

    long cuFileRead(long handle, long memory, long bytes, long fileOffset, long memoryOffset);
}
