package io.balefs.source;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.FdCache;
import io.balefs.util.MayRestart;
import io.balefs.util.SingleFlight;
import io.balefs.util.Tuning;
import java.io.IOException;

/**
 * Keeps shards and large files open between reads, within a share of the descriptor limit. Any thread may call. A file
 * that is in use when the cache is closed stays open until that use ends, and later uses fail with EBADF.
 */
public final class OpenFileCache implements AutoCloseable {
    private final FdCache<Object, SourceFile> open;
    private final SingleFlight<Object, Boolean> opening = new SingleFlight<>();

    private volatile boolean closed;

    /** Something done with an open file. */
    public interface Use {
        void apply(SourceFile file) throws IOException;
    }

    public OpenFileCache() {
        this(Tuning.CURRENT.openDataFiles());
    }

    public OpenFileCache(int maxFiles) {
        open = new FdCache<>(maxFiles);
    }

    /**
     * Runs {@code use} on the file with this key, which is opened if necessary. A descriptor that fails is dropped.
     * After ESTALE, the file is opened again and {@code use} runs once more.
     */
    @MayRestart
    public void use(Object key, IoSupplier<SourceFile> opener, Use use) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        try {
            attempt(key, opener, use);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ESTALE)) {
                throw e;
            }
            attempt(key, opener, use);
        }
    }

    private void attempt(Object key, IoSupplier<SourceFile> opener, Use use) throws IOException {
        try (FdCache.Lease<SourceFile> lease = lease(key, opener)) {
            use.apply(lease.file());
        } catch (IOException e) {
            open.drop(key);
            throw e;
        }
    }

    private FdCache.Lease<SourceFile> lease(Object key, IoSupplier<SourceFile> opener) throws IOException {
        FdCache.Lease<SourceFile> lease;
        while ((lease = open.find(key)) == null) {
            if (closed) {
                throw new ErrnoException(Errno.EBADF);
            }
            opening.share(key, () -> {
                open.add(key, opener.run()).close();
                return true;
            });
        }
        return lease;
    }

    public void closeIdle() {
        open.closeIdle();
    }

    @Override
    public void close() {
        closed = true;
        open.close();
    }
}
