package io.balefs.sys;

import com.kenai.jffi.MemoryIO;
import com.kenai.jffi.PageManager;
import java.io.UncheckedIOException;
import java.lang.ref.Cleaner;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Objects;
import java.util.zip.CRC32C;

/**
 * Memory outside the heap, which {@link #allocate} aligns to a page. Pages cost nothing until they are touched. The
 * memory is unmapped by {@link #close}, or once the buffer and all its views are unreachable. All access is by absolute
 * index, so threads may share a buffer for reading.
 *
 * <p>After {@code close}, access through this object or through {@link #bytes} throws IndexOutOfBoundsException.
 * Nothing protects an access that races with {@code close}, or a slice or an address that was taken earlier: those
 * crash the JVM. An owner that cannot wait for its users must drop the buffer without closing it.
 */
public final class NativeBuffer implements AutoCloseable {
    /** The smallest page of any supported machine. File formats use this size, since they must not vary by machine. */
    public static final int PAGE_BYTES = 4096;

    /** This machine's page, which is 64 KiB on some Arm kernels. Mappings and direct I/O are aligned to this size. */
    public static final int SYSTEM_PAGE_BYTES = (int) PageManager.getInstance().pageSize();

    private static final Cleaner CLEANER = Cleaner.create();
    private static final int PROT_READ_WRITE = 0x3;
    private static final int MAP_SHARED = 0x1;
    private static final int MAP_PRIVATE = 0x2;
    private static final int MAP_PRIVATE_ANONYMOUS = 0x22;

    private final long address;
    private final ByteBuffer bytes;
    private final Cleaner.Cleanable unmap;

    /** The buffer starts {@code skip} bytes into a mapping, and reaches to the mapping's end. */
    private NativeBuffer(long mapping, int skip, int capacity) {
        this.address = mapping + skip;
        this.bytes =
                MemoryIO.getInstance().newDirectByteBuffer(address, capacity).order(ByteOrder.LITTLE_ENDIAN);
        this.unmap = CLEANER.register(bytes, () -> unmap(mapping, skip + capacity));
    }

    public static NativeBuffer allocate(int capacity) {
        long address = Libc.C.mmap(0, capacity, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0, 0);
        if (address == -1) {
            throw new OutOfMemoryError("cannot map " + capacity + " bytes");
        }
        return new NativeBuffer(address, 0, capacity);
    }

    public static int roundUpToPage(int length) {
        return (length + PAGE_BYTES - 1) & -PAGE_BYTES;
    }

    /** Maps part of a file privately. */
    public static NativeBuffer map(Fd file, long offset, int length) throws ErrnoException {
        return map(file, offset, length, MAP_PRIVATE);
    }

    /** Maps part of a file so that writes reach it. The file grows if it is too short. */
    public static NativeBuffer share(Fd file, long offset, int length) throws ErrnoException {
        if (file.stat().size() < offset + length) {
            file.truncate(offset + length);
        }
        return map(file, offset, length, MAP_SHARED);
    }

    /** The offset need not be on a page boundary, so that no file's layout depends on the size of a page. */
    private static NativeBuffer map(Fd file, long offset, int length, int flags) throws ErrnoException {
        int skip = (int) (offset % SYSTEM_PAGE_BYTES);
        long address = Libc.C.mmap(0, skip + length, PROT_READ_WRITE, flags, file.number(), offset - skip, 0);
        if (address == -1) {
            throw new ErrnoException(Errno.last());
        }
        return new NativeBuffer(address, skip, length);
    }

    /** The C string at an address. */
    public static String stringAt(long address) {
        return ByteStrings.decode(MemoryIO.getInstance().getZeroTerminatedByteArray(address));
    }

    private static void unmap(long address, int capacity) {
        try {
            Syscall.MUNMAP.call(address, capacity);
        } catch (ErrnoException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** A little-endian view. Use only its absolute methods, and leave its position and limit alone. */
    public ByteBuffer bytes() {
        return bytes;
    }

    public int capacity() {
        return bytes.capacity();
    }

    public long address(int at) {
        return address(at, 0);
    }

    /** The address of a range that native code is about to use, once the range is known to lie inside. */
    public long address(int at, int length) {
        return address + Objects.checkFromIndexSize(at, length, bytes.limit());
    }

    public byte[] toArray(int at, int length) {
        byte[] copy = new byte[length];
        bytes.get(at, copy);
        return copy;
    }

    public void copyTo(int from, NativeBuffer target, int at, int length) {
        target.bytes.put(at, bytes, from, length);
    }

    public int crc32c(int at, int length) {
        CRC32C crc = new CRC32C();
        crc.update(bytes.slice(at, length));
        return (int) crc.getValue();
    }

    @Override
    public void close() {
        bytes.limit(0); // Every later access fails its bounds check, and so never reaches the unmapped memory.
        unmap.clean();
    }
}
