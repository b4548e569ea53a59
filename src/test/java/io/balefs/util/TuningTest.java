package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;

import java.lang.reflect.Method;
import java.util.List;
import org.junit.jupiter.api.Test;

final class TuningTest {
    private static final long MIB = 1 << 20;
    private static final Tuning SMALL = new Tuning(2, 256 * MIB, 8192 * MIB);
    private static final Tuning LARGE = new Tuning(128, 4096 * MIB, 1024 * 1024 * MIB);
    private static final Tuning CONTAINER = new Tuning(128, 120 * MIB, 512 * MIB);

    @Test
    void twoCoresWithTheDefaultHeapGetTheBaseSizes() {
        assertThat(SMALL.requestReaders()).isEqualTo(4);
        assertThat(SMALL.unboundedWorkers()).isEqualTo(64);
        assertThat(SMALL.chunkBuffers()).isEqualTo(32);
        assertThat(SMALL.indexEntries()).isEqualTo(120_000);
        assertThat(SMALL.databaseBlockCacheBytes()).isEqualTo(24 * MIB);
        assertThat(SMALL.databaseWriteBufferBytes()).isEqualTo(8 * MIB);
    }

    @Test
    void aLargeMachineGetsMoreButNoMoreReadersThanTheJournalHasSlots() {
        assertThat(LARGE.requestReaders()).isEqualTo(32);
        assertThat(LARGE.unboundedWorkers()).isEqualTo(256);
        assertThat(LARGE.chunkBuffers()).isEqualTo(128);
        assertThat(LARGE.indexEntries()).isEqualTo(4 * SMALL.indexEntries());
    }

    @Test
    void aSmallContainerLimitsBuffersHoweverManyCoresItSees() {
        assertThat(CONTAINER.chunkBuffers() * 2L * MIB).isEqualTo(32 * MIB);
        assertThat(CONTAINER.indexEntries()).isEqualTo(SMALL.indexEntries() / 2);
        assertThat(CONTAINER.databaseBlockCacheBytes()).isEqualTo(8 * MIB);
        assertThat(CONTAINER.databaseWriteBufferBytes()).isEqualTo(4 * MIB);
        assertThat(CONTAINER.packBufferedBytes()).isEqualTo(32 * MIB);
    }

    @Test
    void theLeastMemoryThatAMountAcceptsGetsNoMoreWorkersAndBuffersThanTwoCores() {
        Tuning limited = new Tuning(128, 256 * MIB, 1024 * MIB);

        assertThat(limited.unboundedWorkers()).isEqualTo(SMALL.unboundedWorkers());
        assertThat(limited.boundedWorkers()).isEqualTo(SMALL.boundedWorkers());
        assertThat(limited.prefetchThreads()).isEqualTo(SMALL.prefetchThreads());
        assertThat(limited.chunkBuffers()).isEqualTo(SMALL.chunkBuffers());
    }

    @Test
    void everySizeIsPositiveAndFitsWithinTheSizeThatItIsAPartOf() throws ReflectiveOperationException {
        for (Tuning tuning : List.of(SMALL, LARGE, CONTAINER, new Tuning(1, 16 * MIB, 64 * MIB))) {
            for (Method size : Tuning.class.getMethods()) {
                if (size.getDeclaringClass() == Tuning.class
                        && size.getParameterCount() == 0
                        && !size.getName().equals("hashCode")
                        && size.invoke(tuning) instanceof Number value) {
                    assertThat(value.longValue())
                            .as("%s of %s", size.getName(), tuning)
                            .isPositive();
                }
            }
            assertThat(tuning.readaheadChunks() + tuning.chunkBuffersForWaitingReaders())
                    .isLessThan(tuning.chunkBuffers());
            assertThat(tuning.unparkedRequestReaders()).isLessThanOrEqualTo(tuning.requestReaders());
        }
    }
}
