package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Request;
import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.io.IOException;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The requests that have been taken from the kernel, in memory that outlives this process. The kernel does not send a
 * request twice before Linux 6.9, so a successor finds them here. Answering one that has been answered is harmless; making a
 * change again is not.
 *
 * <pre>
 * 0 u32 layout   4 u32 the flags agreed in INIT   8 u32 how many small slots have ever been used
 * From byte 4096: a slot for each thread that reads requests, then small slots for requests that are waiting.
 * A slot holds a request as the kernel wrote it; a length of 0 means that it is free.
 * </pre>
 *
 * <p>A newer daemon takes this file over from an older one, so no offset may depend on the version or on the machine.
 */
public final class RequestJournal {
    static final int MAX_READERS = 32;
    static final int MAX_WAITING = 32_768;
    static final int NO_SLOT = -1;
    static final int MAX_WRITE_BYTES = 1 << 20;
    static final int REQUEST_BYTES = MAX_WRITE_BYTES + 2 * NativeBuffer.PAGE_BYTES;

    private static final int LAYOUT = 1;
    private static final int WAITING_BYTES = 2048;
    private static final int FIRST_READER = NativeBuffer.PAGE_BYTES;
    private static final int FIRST_WAITING = FIRST_READER + MAX_READERS * REQUEST_BYTES;

    /** What follows in the file is left to the mount's table of inodes. */
    public static final int BYTES = FIRST_WAITING + MAX_WAITING * WAITING_BYTES;

    /** Slots are taken lowest first, so only the pages of the deepest backlog ever take memory. */
    private static final int SLOTS_USED = 8;

    final NativeBuffer memory;
    private final ByteBuffer bytes;
    private final BitSet taken = new BitSet();

    /** A request that a predecessor left, cut to the size of a waiting slot. */
    record Unanswered(int slot, Request request) {}

    public RequestJournal(Fd file) throws IOException {
        memory = NativeBuffer.share(file, 0, BYTES);
        bytes = memory.bytes();
        if (bytes.getInt(0) > LAYOUT) {
            throw new UserError("this mount was started by a newer balefs");
        }
        bytes.putInt(0, LAYOUT);
    }

    int agreedFlags() {
        return bytes.getInt(4);
    }

    void agree(int flags) {
        bytes.putInt(4, flags);
    }

    /**
     * Where a reader's slot starts. Its first page is touched now: a fault while the kernel copies to a process that is
     * being killed would fail the request.
     */
    int readerSlot(int reader) {
        int at = FIRST_READER + reader * REQUEST_BYTES;
        bytes.putInt(at, 0);
        return at;
    }

    ByteBuffer view(int readerSlot) {
        return bytes.slice(readerSlot, REQUEST_BYTES).order(ByteOrder.LITTLE_ENDIAN);
    }

    /** Copies a request to a slot of its own, and returns that slot. If all are taken it returns {@link #NO_SLOT}. */
    int hold(ByteBuffer request, int length) {
        int slot = take();
        if (slot != NO_SLOT) {
            int at = FIRST_WAITING + slot * WAITING_BYTES;
            int kept = Math.min(length, WAITING_BYTES);
            bytes.put(at + Integer.BYTES, request, Integer.BYTES, kept - Integer.BYTES);
            VarHandle.storeStoreFence(); // the length makes the slot count, so the length goes last
            bytes.putInt(at, kept);
        }
        return slot;
    }

    private synchronized int take() {
        int slot = taken.nextClearBit(0);
        if (slot == MAX_WAITING) {
            return NO_SLOT;
        }
        taken.set(slot);
        bytes.putInt(SLOTS_USED, Math.max(bytes.getInt(SLOTS_USED), slot + 1));
        return slot;
    }

    synchronized void release(int slot) {
        if (slot != NO_SLOT) {
            bytes.putInt(FIRST_WAITING + slot * WAITING_BYTES, 0);
            taken.clear(slot);
        }
    }

    /** Holds and returns each request that a predecessor may not have answered. Call this before any reader starts. */
    synchronized List<Unanswered> recover() {
        Map<Long, Unanswered> left = new LinkedHashMap<>();
        for (int slot = 0; slot < bytes.getInt(SLOTS_USED); slot++) {
            int at = FIRST_WAITING + slot * WAITING_BYTES;
            if (bytes.getInt(at) > 0) {
                Request request = Request.of(copy(at));
                taken.set(slot);
                if (left.putIfAbsent(request.unique(), new Unanswered(slot, request)) != null) {
                    release(slot);
                }
            }
        }
        for (int reader = 0; reader < MAX_READERS; reader++) {
            int at = FIRST_READER + reader * REQUEST_BYTES;
            if (bytes.getInt(at) > 0) {
                // A crash between holding a request and clearing its reader's slot leaves the request in both places.
                Request request = Request.of(copy(at));
                left.computeIfAbsent(
                        request.unique(), unique -> new Unanswered(hold(request.bytes(), request.length()), request));
                bytes.putInt(at, 0);
            }
        }
        return List.copyOf(left.values());
    }

    private ByteBuffer copy(int at) {
        return ByteBuffer.wrap(memory.toArray(at, Math.min(bytes.getInt(at), WAITING_BYTES)))
                .order(ByteOrder.LITTLE_ENDIAN);
    }
}
