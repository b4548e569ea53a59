package io.balefs.sys;

import java.nio.ByteBuffer;

/**
 * Reads a directory with getdents64, a batch at a time, from the descriptor's position. It does not own the descriptor,
 * and only one thread at a time may use it.
 */
public final class Dirents implements AutoCloseable {
    private final NativeBuffer batch;
    private int at;
    private int filled;

    /**
     * An entry; "." and ".." are among them.
     *
     * @param type the type bits of a mode, or 0 if they are not known
     * @param cookie the position of the next entry, for {@link #seek}
     */
    public record Dirent(Name name, int type, long inode, long cookie) {}

    public Dirents(int batchBytes) {
        batch = NativeBuffer.allocate(batchBytes);
    }

    /** Reads the next batch if the last is used up. Returns false at the end. */
    public boolean fill(Fd directory) throws ErrnoException {
        if (isEmpty()) {
            filled = (int) Syscall.GETDENTS64.call(directory.number(), batch.address(0), batch.capacity());
            at = 0;
        }
        return !isEmpty();
    }

    public boolean isEmpty() {
        return at >= filled;
    }

    /** The entry that is next in the batch. */
    public Dirent peek() {
        // linux_dirent64: u64 inode @0, i64 cookie @8, u16 record length @16, u8 type @18, name @19
        ByteBuffer in = batch.bytes();
        int length = 0;
        while (in.get(at + 19 + length) != 0) {
            length++;
        }
        return new Dirent(
                new Name(batch.toArray(at + 19, length)), in.get(at + 18) << 12, in.getLong(at), in.getLong(at + 8));
    }

    public void advance() {
        at += Short.toUnsignedInt(batch.bytes().getShort(at + 16));
    }

    /** Moves to a cookie, or with 0 to the start. */
    public void seek(Fd directory, long cookie) throws ErrnoException {
        filled = 0;
        Syscall.LSEEK.call(directory.number(), cookie);
    }

    @Override
    public void close() {
        batch.close();
    }
}
