package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Request;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;

/**
 * A mount's lanes. A request waits only for requests of lanes that come earlier in this list, so one thread in each lane
 * is enough to avoid deadlock.
 *
 * @param brief requests that give up on a stalled source
 * @param patient all other requests that wait for the source, including the kernel's writeback of mapped pages
 * @param writes writes, which can wait for the kernel to drop pages, and so for reads and writeback
 * @param locks locks, which can wait for the kernel to drop pages that a write has locked
 */
record WorkerPools(WorkerPool brief, WorkerPool patient, WorkerPool writes, WorkerPool locks) {
    private static final int FEW_THREADS = 16;
    private static final int MANY_THREADS = 64;

    static WorkerPools start(boolean writable) {
        WorkerPool brief =
                WorkerPool.start("balefs-wait-brief", BlockingPolicy.BOUNDED, FEW_THREADS, Threads::tryStart);
        WorkerPool patient =
                WorkerPool.start("balefs-wait-long", BlockingPolicy.UNBOUNDED, MANY_THREADS, Threads::tryStart);
        if (!writable) {
            return new WorkerPools(brief, patient, patient, patient);
        }
        return new WorkerPools(
                brief,
                patient,
                WorkerPool.start("balefs-write", BlockingPolicy.UNBOUNDED, MANY_THREADS, Threads::tryStart),
                WorkerPool.start("balefs-lock", BlockingPolicy.UNBOUNDED, FEW_THREADS, Threads::tryStart));
    }

    WorkerPool forRequest(Request request, BlockingPolicy needed) {
        return switch (request.opcode()) {
            case WRITE -> request.isWriteback() ? patient : writes;
            case SETLK, SETLKW -> locks;
            default -> needed == BlockingPolicy.BOUNDED ? brief : patient;
        };
    }
}
