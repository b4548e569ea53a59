package io.balefs.sys;

import java.io.IOException;
import java.nio.file.Path;

/** Keeps the kernel from evicting a file's name and first page. The file's filesystem can still invalidate both. */
public final class LockedFile implements AutoCloseable {
    private static final int PROT_READ = 0x1;
    private static final int MAP_SHARED = 0x1;
    private static final int MAP_LOCKED = 0x2000;

    private final long address;

    public LockedFile(Path path) throws IOException {
        try (Fd file = Fd.open(path.toString(), Fd.O_RDONLY)) {
            address = Libc.C.mmap(0, NativeBuffer.PAGE_BYTES, PROT_READ, MAP_SHARED | MAP_LOCKED, file.number(), 0, 0);
            if (address == -1) {
                throw new ErrnoException(Errno.last());
            }
        }
    }

    @Override
    public void close() throws IOException {
        Syscall.MUNMAP.call(address, NativeBuffer.PAGE_BYTES);
    }
}
