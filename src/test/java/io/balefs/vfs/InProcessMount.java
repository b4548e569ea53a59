package io.balefs.vfs;

import io.balefs.index.Index;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackIndex;
import io.balefs.pack.Packer;
import io.balefs.source.Source;
import io.balefs.source.Traffic;
import io.balefs.stage.CacheDirectory;
import io.balefs.stage.Key;
import io.balefs.stage.Stage;
import io.balefs.sys.Clock;
import io.balefs.sys.TemporaryDirectory;
import io.balefs.sys.Text;
import io.balefs.sys.Warnings;
import java.io.Closeable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.OptionalLong;

/** A {@link Vfs} wired as a mount wires it, but called directly. */
public final class InProcessMount implements AutoCloseable {
    private final Deque<Closeable> opened = new ArrayDeque<>();
    private final Warnings warnings = new Warnings();
    private final Vfs vfs;

    /** Uses the pack beside the source if there is one. */
    public InProcessMount(Path sourcePath, Path cachePath, OptionalLong cacheBytes, Settings settings, Clock clock)
            throws IOException {
        Source source = Source.open(sourcePath.toString(), new Traffic());
        opened.push(source::close);
        Key key = Key.NONE.with(Text.encode(source.location()));
        CacheDirectory cache = CacheDirectory.open(cachePath.toString());
        opened.push(cache::close);
        CacheDirectory.Slot slot = cache.claimSlot(key);
        opened.push(slot::close);
        Stage stage = new Stage(cache, key, cacheBytes, warnings);
        opened.push(stage::close);
        Index index = new Index(slot.directory(), warnings);
        opened.push(index::close);
        Vfs.Pack pack = null;
        String packPath = Packer.defaultPath(source.location());
        if (Files.exists(Path.of(packPath))) {
            Source directory = Source.open(packPath, source.traffic());
            opened.push(directory::close);
            PackStore store = new PackStore(directory, Manifest.read(directory), stage);
            opened.push(store::close);
            pack = new Vfs.Pack(store, new PackIndex(store.manifest(), store));
        }
        vfs = new Vfs(new Vfs.Parts(source, key, pack, index, stage), settings, clock, warnings);
        opened.push(vfs::close);
    }

    public static Settings settings(Freshness freshness, Duration ttl, double checksPerSecond) {
        return new Settings(freshness, ttl, checksPerSecond, checksPerSecond, new LiveGlobs(List.of()), 2, false);
    }

    public static void pack(Path sourcePath, long shardBytes, Clock clock) throws IOException {
        try (Source source = Source.open(sourcePath.toString(), new Traffic());
                TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-")) {
            new Packer(source, shardBytes, clock).pack(Packer.defaultPath(source.location()), scratch.procPath());
        }
    }

    public Vfs vfs() {
        return vfs;
    }

    List<String> warnings() {
        return warnings.latest().stream().map(Warnings.Warning::kind).toList();
    }

    @Override
    public void close() throws IOException {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }
}
