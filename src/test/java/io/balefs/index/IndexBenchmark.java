package io.balefs.index;

import io.balefs.db.BlockCache;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.MemoryBudget;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** The metadata index with more names than its memory holds, and with few. {@code make microbench} runs it. */
@State(Scope.Benchmark)
@Fork(1)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 5, time = 1)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
public class IndexBenchmark {
    private static final int NAMES_A_DIRECTORY = 1000;

    @Param({"50000", "1000000"})
    public int names;

    private final SplittableRandom random = new SplittableRandom(1);
    private final Name[] inDirectory = new Name[NAMES_A_DIRECTORY];
    private TemporaryDirectory scratch;
    private Fd slot;
    private MetadataIndex index;

    @Setup
    public void fill() throws IOException {
        scratch = new TemporaryDirectory("balefs-bench-");
        slot = Fd.open(scratch.path(), Fd.O_RDONLY | Fd.O_DIRECTORY);
        index = MetadataIndex.open(
                slot,
                new BlockCache(Tuning.CURRENT.databaseBlockCacheBytes()),
                new MemoryBudget().newShare(),
                new Warnings());
        Arrays.setAll(inDirectory, i -> Name.of("image" + i + ".jpg"));
        for (int i = 0; i < names; i++) {
            put(i);
        }
    }

    @TearDown
    public void close() throws IOException {
        index.close();
        slot.close();
        scratch.close();
    }

    private void put(int number) throws IOException {
        long id = index.nextSequence();
        long directory = number / NAMES_A_DIRECTORY;
        Name name = inDirectory[number % NAMES_A_DIRECTORY];
        index.put(
                directory,
                name,
                null,
                new Dentry(id, id, false),
                new FileRecord(id, directory, name, Attributes.NONE, Name.EMPTY, true, false));
    }

    @Benchmark
    public FileRecord find() throws IOException {
        int number = random.nextInt(names);
        return index.file(index.dentry(number / NAMES_A_DIRECTORY, inDirectory[number % NAMES_A_DIRECTORY])
                .id());
    }

    @Benchmark
    public void learn() throws IOException {
        put(random.nextInt(names));
    }
}
