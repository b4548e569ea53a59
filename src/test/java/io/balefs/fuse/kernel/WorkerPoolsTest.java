package io.balefs.fuse.kernel;

import static io.balefs.util.BlockingPolicy.BOUNDED;
import static io.balefs.util.BlockingPolicy.UNBOUNDED;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** A request must never share a pool with the requests that it can wait for. */
final class WorkerPoolsTest {
    private final WorkerPools pools = WorkerPools.start(true);

    private static Request request(Opcode opcode) {
        return Requests.of(opcode, 1, 1, 1);
    }

    @AfterEach
    void everyWorkerEnds() throws IOException {
        pools.stop();
        assertThat(pools.join(System.nanoTime() + TimeUnit.MINUTES.toNanos(1))).isTrue();
    }

    @Test
    void revalidationsReadsWritesAndLocksEachHaveAPool() {
        assertThat(List.of(
                        pools.forRequest(request(Opcode.LOOKUP), BOUNDED),
                        pools.forRequest(request(Opcode.READ), UNBOUNDED),
                        pools.forRequest(request(Opcode.WRITE), UNBOUNDED),
                        pools.forRequest(request(Opcode.SETLKW), UNBOUNDED)))
                .containsExactly(pools.bounded(), pools.unbounded(), pools.writes(), pools.locks())
                .doesNotHaveDuplicates();
    }

    @Test
    void writebackDoesNotQueueBehindTheWritesThatWaitForIt() {
        Request writeback = Requests.with(request(Opcode.WRITE), Wire.WRITE_IN__WRITE_FLAGS, Wire.FUSE_WRITE_CACHE);

        assertThat(pools.forRequest(writeback, UNBOUNDED)).isSameAs(pools.unbounded());
    }
}
