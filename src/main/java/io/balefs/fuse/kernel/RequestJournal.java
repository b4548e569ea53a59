package io.balefs.fuse.kernel;

import com.google.errorprone.annotations.concurrent.GuardedBy;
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
 * The requests that have been read from the kernel and not answered yet, in shared memory that outlives this process.
 * The kernel cannot send a request again before Linux 6.9 (fuse_resend), so after a crash the next daemon finds them
 * here. The journal may also hold a request that was answered just before the crash. A second reply is harmless, but
 * making a change twice is not.
 *
 * <pre>
 * offset  size  content
 *      0     4  the version of this layout
 *      4     4  the flags agreed in INIT, or 0 before INIT
 *      8     4  how many waiting slots have ever been used
 *   4096        32 reader slots of REQUEST_BYTES, one for each reader thread
 *               32,768 waiting slots of 2048 bytes, for deferred requests
 * </pre>
 *
 * <p>A slot holds a request as the kernel wrote it, cut to the slot's size. A request starts with its length, and a
 * length of 0 means that the slot is free. A reader slot is written only by its reader; any thread may hold and release
 * waiting slots. A newer daemon takes this file over from an older one, so no offset may depend on the version or on
 * the machine.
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

    /** The journal's size. The rest of the file is left to the mount's table of inodes. */
    public static final int BYTES = FIRST_WAITING + MAX_WAITING * WAITING_BYTES;

    private static final int LAYOUT_OFFSET = 0;
    private static final int AGREED_FLAGS_OFFSET = 4;
    private static final int SLOTS_USED_OFFSET = 8;

    final NativeBuffer memory;
    private final ByteBuffer bytes;

    /** Waiting slots are taken lowest first, so only the pages of the deepest backlog ever take memory. */
    @GuardedBy("this")
    private final BitSet taken = new BitSet();

    @GuardedBy("this")
    private boolean closed;

    /** A copy of the stored flags, which stays readable after {@link #close}. */
    private volatile int agreedFlags;

    /** A request that a predecessor left, cut to the size of a waiting slot. */
    record Unanswered(int slot, Request request) {}

    /** Maps the journal. The caller keeps the file, and {@link KernelTransport#stop} ends the mapping. */
    public RequestJournal(Fd file) throws IOException {
        memory = NativeBuffer.share(file, 0, BYTES);
        bytes = memory.bytes();
        if (bytes.getInt(LAYOUT_OFFSET) > LAYOUT) {
            memory.close();
            throw new UserError("this mount was started by a newer balefs");
        }
        bytes.putInt(LAYOUT_OFFSET, LAYOUT);
        agreedFlags = bytes.getInt(AGREED_FLAGS_OFFSET);
    }

    int agreedFlags() {
        return agreedFlags;
    }

    void agree(int flags) {
        bytes.putInt(AGREED_FLAGS_OFFSET, flags);
        agreedFlags = flags;
    }

    /**
     * Returns the offset of a reader's slot. The slot's first page is touched here, because a page fault while the
     * kernel copies to a process that is being killed would fail the request.
     */
    synchronized int prepareReaderSlot(int reader) {
        int at = FIRST_READER + reader * REQUEST_BYTES;
        if (!closed) {
            bytes.putInt(at, 0);
        }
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
            VarHandle.storeStoreFence(); // The length marks the slot as used, so it is written last.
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
        bytes.putInt(SLOTS_USED_OFFSET, Math.max(bytes.getInt(SLOTS_USED_OFFSET), slot + 1));
        return slot;
    }

    /**
     * Frees a waiting slot. This does nothing after {@link #close}, when a paused lock request may still be dropped.
     */
    synchronized void release(int slot) {
        if (slot != NO_SLOT && !closed) {
            bytes.putInt(FIRST_WAITING + slot * WAITING_BYTES, 0);
            taken.clear(slot);
        }
    }

    /** Holds and returns each request that a predecessor may not have answered. Call this before any reader starts. */
    synchronized List<Unanswered> recover() {
        Map<Long, Unanswered> left = new LinkedHashMap<>();
        for (int slot = 0; slot < bytes.getInt(SLOTS_USED_OFFSET); slot++) {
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

    /** Unmaps the journal. Every reader and worker must have ended. */
    synchronized void close() {
        closed = true;
        memory.close();
    }

    private ByteBuffer copy(int at) {
        return ByteBuffer.wrap(memory.toArray(at, Math.min(bytes.getInt(at), WAITING_BYTES)))
                .order(ByteOrder.LITTLE_ENDIAN);
    }
}
