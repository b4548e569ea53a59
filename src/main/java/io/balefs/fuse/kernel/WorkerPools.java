package io.balefs.fuse.kernel;

import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import java.io.InterruptedIOException;
import java.util.List;

/**
 * A mount's worker pools. A request waits only for requests of pools that come earlier in this list, so one thread in
 * each pool is enough to avoid deadlock. A read-only mount gets no writes or locks, and starts only the first two
 * pools.
 *
 * @param bounded requests that give up on a stalled source
 * @param unbounded all other requests that wait for the source, including the kernel's writeback of mapped pages
 * @param writes writes, which can wait for the kernel to drop pages, and so for reads and writeback
 * @param locks file locks, which can wait for the kernel to drop pages that a write has locked
 */
record WorkerPools(WorkerPool bounded, WorkerPool unbounded, WorkerPool writes, WorkerPool locks) {
    static WorkerPools start(boolean writable) {
        int few = Tuning.CURRENT.boundedWorkers();
        int many = Tuning.CURRENT.unboundedWorkers();
        WorkerPool bounded = WorkerPool.start("balefs-wait-brief", BlockingPolicy.BOUNDED, few, Threads::tryStart);
        WorkerPool unbounded = WorkerPool.start("balefs-wait-long", BlockingPolicy.UNBOUNDED, many, Threads::tryStart);
        if (!writable) {
            return new WorkerPools(bounded, unbounded, unbounded, unbounded);
        }
        return new WorkerPools(
                bounded,
                unbounded,
                WorkerPool.start("balefs-write", BlockingPolicy.UNBOUNDED, many, Threads::tryStart),
                WorkerPool.start("balefs-lock", BlockingPolicy.UNBOUNDED, few, Threads::tryStart));
    }

    WorkerPool forRequest(Request request, BlockingPolicy needed) {
        return switch (request.opcode()) {
            case WRITE -> request.isWriteback() ? unbounded : writes;
            case SETLK, SETLKW -> locks;
            default -> needed == BlockingPolicy.BOUNDED ? bounded : unbounded;
        };
    }

    void stop() {
        all().forEach(WorkerPool::stop);
    }

    /** Returns whether every worker has ended by the deadline. Call {@link #stop} first. */
    boolean join(long deadlineNanos) throws InterruptedIOException {
        for (WorkerPool pool : all()) {
            if (!pool.join(deadlineNanos)) {
                return false;
            }
        }
        return true;
    }

    private List<WorkerPool> all() {
        return List.of(bounded, unbounded, writes, locks);
    }
}
