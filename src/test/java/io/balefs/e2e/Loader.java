package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.balefs.util.Threads;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;
import java.util.zip.CRC32C;

/** Reads a list of files the way a file-per-sample data loader does. */
final class Loader {
    private Loader() {}

    /** One read of every file. The checksum covers names and contents, and does not depend on their order. */
    record Pass(double seconds, long bytes, long checksum) {}

    static Pass read(Path root, List<String> names, int readers) throws IOException {
        AtomicInteger next = new AtomicInteger();
        LongAdder bytes = new LongAdder();
        LongAdder checksum = new LongAdder();
        Callable<Boolean> reader = () -> {
            for (int i; (i = next.getAndIncrement()) < names.size(); ) {
                byte[] content = Files.readAllBytes(root.resolve(names.get(i)));
                CRC32C crc = new CRC32C();
                crc.update(names.get(i).getBytes(UTF_8));
                crc.update(content);
                checksum.add(crc.getValue());
                bytes.add(content.length);
            }
            return true;
        };
        ExecutorService threads = Threads.pool("balefs-loader", readers, readers);
        try {
            long start = System.nanoTime();
            List<Future<Boolean>> running = new ArrayList<>();
            for (int i = 0; i < readers; i++) {
                running.add(threads.submit(reader));
            }
            for (Future<Boolean> result : running) {
                Threads.await(result);
            }
            return new Pass((System.nanoTime() - start) / 1e9, bytes.sum(), checksum.sum());
        } finally {
            next.set(names.size());
            Threads.stop(threads);
        }
    }
}
