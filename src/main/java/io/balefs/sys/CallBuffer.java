package io.balefs.sys;

import java.nio.ByteBuffer;
import java.util.List;

/** One thread's space for the arguments and results of one native call. {@link #begin} discards the previous call's. */
public final class CallBuffer {
    private static final int CAPACITY_BYTES = 512 * 1024;
    private static final ThreadLocal<CallBuffer> OF_THREAD = ThreadLocal.withInitial(CallBuffer::new);

    private final NativeBuffer memory = NativeBuffer.allocate(CAPACITY_BYTES);
    private int used;

    private CallBuffer() {}

    public static CallBuffer begin() {
        CallBuffer scratch = OF_THREAD.get();
        scratch.used = 0;
        return scratch;
    }

    /** Sets aside zeroed space, aligned to 8 bytes, and returns its offset in {@link #bytes}. */
    public int reserve(int length) {
        int at = used;
        used += (length + 7) & ~7;
        for (int i = at; i < used; i += Long.BYTES) {
            memory.bytes().putLong(i, 0);
        }
        return at;
    }

    /** The address of a NUL-terminated copy. */
    long string(byte[] text) {
        int at = reserve(text.length + 1);
        memory.bytes().put(at, text);
        return memory.address(at);
    }

    public long string(String text) {
        return string(ByteStrings.encode(text));
    }

    /** The address of a NULL-terminated array of strings. */
    public long strings(List<String> texts) {
        int at = reserve((texts.size() + 1) * Long.BYTES);
        for (int i = 0; i < texts.size(); i++) {
            memory.bytes().putLong(at + i * Long.BYTES, string(texts.get(i)));
        }
        return memory.address(at);
    }

    public long address(int at) {
        return memory.address(at);
    }

    public ByteBuffer bytes() {
        return memory.bytes();
    }

    byte[] toArray(int at, int length) {
        return memory.toArray(at, length);
    }
}
