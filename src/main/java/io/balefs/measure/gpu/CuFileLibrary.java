package io.balefs.measure.gpu;

/**
 * The functions of libcufile. A status is a struct of two ints that is returned by value. Both supported ABIs put that
 * struct in one register, so it arrives as a long whose low half is cuFile's own error.
 */
public interface CuFileLibrary {
    long cuFileDriverOpen();

    long cuFileHandleRegister(long handle, long description);

    void cuFileHandleDeregister(long handle);

    long cuFileBufRegister(long memory, long bytes, int flags);

    long cuFileBufDeregister(long memory);

    long cuFileRead(long handle, long memory, long bytes, long fileOffset, long memoryOffset);
}
