package io.balefs.vfs.api;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.util.Threads;
import java.io.IOException;
import org.junit.jupiter.api.Test;

final class ServedFilesTest {
    @Test
    void eachFileCountsOnceHoweverManyThreadsServeIt() throws IOException {
        ServedFiles served = new ServedFiles();
        long pack = CacheIds.packPrefixFor(7);

        Threads.together("reader", 4, thread -> () -> {
            for (int id = 0; id < 50_000; id++) {
                served.add(id);
                served.add(pack | id);
            }
            return true;
        });

        assertThat(served.count()).isEqualTo(100_000);
    }
}
