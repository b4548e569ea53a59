package io.balefs.vfs;

import io.balefs.measure.bench.SyntheticDataset;
import io.balefs.pack.Manifest;
import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.TemporaryDirectory;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.OptionalLong;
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

/** The calls behind a lookup and a read, without the kernel. {@code make microbench} runs it. */
@State(Scope.Benchmark)
@Fork(1)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 5, time = 1)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
public class RequestBenchmark {
    private static final int FILES = 20_000;

    /** Whether the answers come from a pack, or from the metadata index and local shards. */
    @Param({"true", "false"})
    public boolean packed;

    private final NativeBuffer buffer = NativeBuffer.allocate((1 << 20) + Vfs.READ_SLACK_BYTES);
    private final long[] directories = new long[FILES];
    private final long[] files = new long[FILES];
    private final Name[] names = new Name[FILES];
    private final Name missing = Name.of("missing");
    private TemporaryDirectory scratch;
    private InProcessMount mount;
    private int next;

    @Setup
    public void mount() throws IOException {
        scratch = new TemporaryDirectory("balefs-bench-");
        Path source = Path.of(scratch.path(), "source");
        List<String> paths = SyntheticDataset.write(source, FILES, 12 << 10, 1);
        FakeClock clock = new FakeClock();
        if (packed) {
            InProcessMount.pack(source, Manifest.Recipe.DEFAULT.shardBytes(), false, false, clock);
        }
        mount = new InProcessMount(
                source,
                source.resolveSibling("cache"),
                OptionalLong.empty(),
                InProcessMount.settings(Freshness.AUTO, Duration.ofHours(1), 0),
                clock);
        mount.vfs().newWarmJob(true, 0).run(List.of(""));
        for (int i = 0; i < FILES; i++) {
            SourcePath path = SourcePath.of(paths.get(i));
            names[i] = path.name();
            directories[i] = mount.vfs().lookup(Vfs.ROOT, path.parent().name()).id();
            files[i] = mount.vfs().lookup(directories[i], names[i]).id();
        }
    }

    @TearDown
    public void unmount() throws IOException {
        mount.close();
        scratch.close();
    }

    private int advance() {
        next = (next + 1) % FILES;
        return next;
    }

    @Benchmark
    public Entry lookup() throws IOException {
        int i = advance();
        return mount.vfs().lookup(directories[i], names[i]);
    }

    @Benchmark
    public Entry miss() throws IOException {
        return mount.vfs().lookup(directories[advance()], missing);
    }

    @Benchmark
    public int read() throws IOException {
        return mount.vfs().read(files[advance()], 0, buffer, 0, 1 << 20);
    }
}
