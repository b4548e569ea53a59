package io.balefs.source;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Host;
import io.balefs.sys.IoSupplier;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.FdCache;
import io.balefs.util.SingleFlight;
import java.io.IOException;

/** Keeps shards and large files open between reads, within a share of the descriptor limit. */
public final class OpenFileCache implements AutoCloseable {
    private final FdCache<Object, SourceFile> open = new FdCache<>(2 * Host.descriptorShare());
    private final SingleFlight<Object, Boolean> opening = new SingleFlight<>();

    /** Something done with an open file. */
    public interface Use {
        void apply(SourceFile file) throws IOException;
    }

    /** Runs {@code use} on the file known by the key. A descriptor that fails is dropped; after ESTALE, reopened once. */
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
        open.close();
    }
}
