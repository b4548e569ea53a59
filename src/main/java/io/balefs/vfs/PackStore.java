package io.balefs.vfs;

import static java.nio.charset.StandardCharsets.US_ASCII;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackDamage;
import io.balefs.pack.PackFiles;
import io.balefs.source.OpenFiles;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.stage.Blob;
import io.balefs.stage.Key;
import io.balefs.stage.Stage;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.time.Duration;

/** A pack directory on the source, read through the data cache. */
public final class PackStore implements PackFiles, AutoCloseable {
    private static final Duration RETRY_MISSING = Duration.ofSeconds(30);

    private final Source directory;
    private final Manifest manifest;
    private final Stage stage;
    private final Key key;
    private final OpenFiles open = new OpenFiles();
    private final Cache<Integer, Blob> blobs =
            Caffeine.newBuilder().maximumSize(16_384).executor(Runnable::run).build();
    private final Cache<Integer, String> missing = Caffeine.newBuilder()
            .maximumSize(16_384)
            .expireAfterWrite(RETRY_MISSING)
            .executor(Runnable::run)
            .build();

    public PackStore(Source directory, Manifest manifest, Stage stage) {
        this.directory = directory;
        this.manifest = manifest;
        this.stage = stage;
        this.key = Key.NONE.with(manifest.generation().getBytes(US_ASCII));
    }

    public Manifest manifest() {
        return manifest;
    }

    public String location() {
        return directory.location();
    }

    @Override
    public void read(int part, long offset, NativeBuffer into, int at, int length, Check check) throws IOException {
        Blob blob = blob(part, offset, length);
        stage.read(blob, offset, into, at, length);
        if (check.passes()) {
            return;
        }
        blob.origin().read(offset, into, at, length);
        if (!check.passes()) {
            throw new PackDamage(described(part).name() + " fails its checksum at byte " + offset);
        }
        stage.discard(blob, offset, length);
    }

    /** Copies a range to local disk; returns false if it does not fit. */
    boolean warm(int part, long offset, long length, long unusedSinceMillis) throws IOException {
        return stage.warm(blob(part, offset, length), offset, length, unusedSinceMillis);
    }

    private Blob blob(int part, long offset, long length) throws PackDamage {
        Blob blob = blobs.getIfPresent(part);
        if (blob == null) {
            Manifest.Part file = described(part);
            blob = new Blob(
                    key.with(file.name().getBytes(US_ASCII), file.sizeBytes()),
                    file.sizeBytes(),
                    part == INDEX ? Blob.Kind.PACK_INDEX : Blob.Kind.SHARD,
                    (from, into, at, count) -> readOrigin(part, from, into, at, count));
            blobs.put(part, blob);
        }
        if (offset < 0 || offset > blob.size() - length) {
            throw new PackDamage("the index points outside " + described(part).name());
        }
        return blob;
    }

    private Manifest.Part described(int part) throws PackDamage {
        if (part >= manifest.shards().size()) {
            throw new PackDamage("the index names a shard that the manifest does not");
        }
        return part == INDEX ? manifest.index() : manifest.shards().get(part);
    }

    private void readOrigin(int part, long offset, NativeBuffer into, int at, int length) throws IOException {
        String name = described(part).name();
        String known = missing.getIfPresent(part);
        if (known != null) {
            throw new PackDamage(known);
        }
        try {
            open.use(part, () -> directory.openUncached(SourcePath.of(name)), file -> {
                if (file.read(offset, into, at, length) < length) {
                    throw new PackDamage(name + " is shorter than the manifest says");
                }
            });
        } catch (ErrnoException e) {
            if (!e.isAbsent() && !e.isDenied() && !e.is(Errno.ELOOP) && !e.is(Errno.EISDIR)) {
                throw e;
            }
            String reason = "cannot open " + name + ": " + e.getMessage();
            missing.put(part, reason);
            throw new PackDamage(reason);
        }
    }

    void closeIdle() {
        open.closeIdle();
    }

    @Override
    public void close() {
        open.close();
    }
}
