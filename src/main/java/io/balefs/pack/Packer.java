package io.balefs.pack;

import io.balefs.pack.PackEntry.Kind;
import io.balefs.pack.Reader.Content;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Cleanup;
import io.balefs.sys.Clock;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** Packs a source: crawls it, reads its files in parallel into shards, writes the index and publishes the lot. */
public final class Packer {
    public static final long DEFAULT_SHARD_BYTES = 256 << 20;

    private static final long WINDOW_BYTES = 64 << 20;
    private static final int THREADS = 24;
    private static final int AHEAD = 1024;

    private final Source source;
    private final long shardBytes;
    private final Clock clock;
    private final Tally tally = new Tally();

    /** The pack that was written, and why only its owner can read it, if that is so. */
    public record Result(Manifest manifest, @Nullable String whyPrivate) {}

    public Packer(Source source, long shardBytes, Clock clock) {
        this.clock = clock;
        this.source = source;
        this.shardBytes = shardBytes;
    }

    /** Where a source's pack is unless the user says otherwise: beside it, never inside. */
    public static String defaultPath(String sourcePath) {
        return sourcePath + ".balefs";
    }

    public Tally tally() {
        return tally;
    }

    /** Writes the pack. If it fails, or the process is told to stop, the pack before stays and nothing new does. */
    public Result pack(String packPath, String scratchPath) throws IOException {
        try (PackDirectory directory = new PackDirectory(source, packPath);
                Cleanup unfinished = new Cleanup(directory::abandon);
                Worktable table = new Worktable(scratchPath)) {
            Manifest manifest = write(directory, table);
            directory.publish(manifest, source.traffic());
            unfinished.cancel();
            return new Result(manifest, directory.audience().whyPrivate());
        } catch (ErrnoException e) {
            throw new Failure("cannot write the pack in " + packPath + " (--packs chooses another place)", e);
        }
    }

    private Manifest write(PackDirectory directory, Worktable table) throws IOException {
        ExecutorService pool = Threads.pool("balefs-pack", THREADS, AHEAD);
        List<Manifest.Part> shards;
        try (ShardWriter writer = new ShardWriter(directory, shardBytes)) {
            new Crawler(source, directory.audience(), table, tally, clock).crawl(pool, AHEAD);
            copy(new Reader(source, directory.audience(), tally, clock), writer, table, pool);
            shards = writer.finish();
        } finally {
            Threads.drain(pool); // the table must outlive its users
        }
        String name = directory.name("index", ".bin");
        try (Fd file = directory.create(name);
                Fd fences = table.scratchFile()) {
            IndexWriter index = new IndexWriter(directory.generation(), file, fences);
            table.forEachEntry(index::add);
            long length = index.finish();
            file.sync();
            return new Manifest(directory.generation(), new Manifest.Part(name, length), shards);
        }
    }

    /** Reads run ahead in parallel; this thread writes their results in order. */
    private void copy(Reader reader, ShardWriter writer, Worktable table, ExecutorService pool) throws IOException {
        Window window = new Window(WINDOW_BYTES);
        Deque<Future<Content>> reading = new ArrayDeque<>();
        AtomicLong positions = new AtomicLong();
        table.forEachMember(member -> {
            long position = positions.getAndIncrement();
            reading.add(pool.submit(() -> reader.read(member, bytes -> window.enter(position, bytes))));
            if (reading.size() >= AHEAD) {
                store(Threads.await(reading.remove()), writer, table);
                window.advance();
            }
        });
        while (!reading.isEmpty()) {
            store(Threads.await(reading.remove()), writer, table);
            window.advance();
        }
    }

    private void store(Content content, ShardWriter writer, Worktable table) throws IOException {
        SourcePath path = content.member().path();
        Attributes attributes = content.attributes();
        if (content.kind() == Kind.SELF) {
            if (!path.isRoot()) {
                writer.write(content);
            }
            return;
        }
        int shard = 0;
        long offset = 0;
        Name target = Fd.SELF;
        if (content.kind() == Kind.PACKED) {
            offset = writer.write(content);
            shard = writer.shard();
            tally.packedFiles.increment();
            tally.packedBytes.add(attributes.size());
        } else if (attributes.isSymlink()) {
            writer.write(content);
            target = new Name(content.data().array());
        }
        table.addEntry(new PackEntry(
                content.member().directory(),
                content.kind(),
                path.name(),
                attributes,
                target,
                shard,
                offset,
                content.crc(),
                content.plain()));
        tally.done.increment();
    }
}
