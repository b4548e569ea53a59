package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.vfs.FakeClock;
import io.balefs.vfs.InProcessMount;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.KernelCache;
import io.balefs.writable.inode.Handle;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;

/** A {@link WritableVfs} over {@code SCRATCH/source} that is called directly, with no kernel. */
public final class InProcessWritable implements AutoCloseable, PageCache {
    public static final Caller CALLER = new Caller(Credentials.OWN, 1);

    private static final Duration TTL = Duration.ofHours(1);

    public final WritableVfs vfs;

    /** Runs when an open is about to load a small file, which is after it has found that the cache serves the file. */
    volatile Runnable beforeLoading = () -> {};

    private final Path sourcePath;
    private final InProcessMount mount;
    private final PosixSource source;
    private final Fd state;
    private final boolean stores;

    /** With {@code stores}, the first open of a small file reads it, as on a new kernel. */
    public InProcessWritable(Path scratch, boolean stores) throws IOException {
        this.stores = stores;
        sourcePath = scratch.resolve("source").toRealPath();
        mount = new InProcessMount(
                sourcePath,
                scratch.resolve("cache"),
                OptionalLong.empty(),
                InProcessMount.settings(Freshness.FROZEN, TTL, 0),
                new FakeClock());
        source = PosixSource.open(sourcePath.toString(), new SourceMetrics());
        state = Fd.open(scratch + "/state", Fd.O_RDWR | Fd.O_CREAT);
        vfs = WritableVfs.open(
                source,
                mount.vfs(),
                new WritableVfs.Options(state, 0, TTL, Freshness.FROZEN, false),
                KernelCache.NONE,
                this);
    }

    /** Makes a call as the request loop does: first without waiting, and then under the blocking policy it asks for. */
    public static <T> T restarting(IoSupplier<T> call) throws IOException {
        try {
            for (BlockingPolicy policy = BlockingPolicy.NEVER; ; ) {
                policy.setForThread();
                try {
                    return call.run();
                } catch (BlockingPolicy.WouldBlockException e) {
                    policy = e.needed();
                }
            }
        } finally {
            BlockingPolicy.UNBOUNDED.setForThread();
        }
    }

    /** Looks up each name of a path, and returns the last inodeId. */
    public long lookup(String path) throws IOException {
        long inodeId = Vfs.ROOT;
        for (String name : path.split("/", -1)) {
            long parent = inodeId;
            inodeId = restarting(() -> vfs.lookupOps.lookup(parent, Name.of(name), CALLER))
                    .id();
        }
        return inodeId;
    }

    public long open(long inodeId, int flags) throws IOException {
        return restarting(() -> vfs.openOps.open(inodeId, flags, CALLER)).handle();
    }

    public void release(long handle) throws IOException {
        restarting(() -> {
            vfs.openOps.release(handle);
            return handle;
        });
    }

    /** Whether the table still has an inode. */
    public boolean knows(long inodeId) throws IOException {
        try {
            return vfs.attributeOps.get(inodeId, Handle.NO_ID, CALLER).exists();
        } catch (ErrnoException e) {
            if (e.is(Errno.ESTALE)) {
                return false;
            }
            throw e;
        }
    }

    /** The files below the source's root that this process has open. */
    public List<Path> openFiles() throws IOException {
        List<Path> open = new ArrayList<>();
        try (DirectoryStream<Path> descriptors = Files.newDirectoryStream(Path.of("/proc/self/fd"))) {
            for (Path descriptor : descriptors) {
                try {
                    open.add(Files.readSymbolicLink(descriptor));
                } catch (NoSuchFileException e) {
                    // Another thread has closed it.
                }
            }
        }
        open.removeIf(path -> !path.startsWith(sourcePath) || path.equals(sourcePath));
        return open;
    }

    @Override
    public void drop(long inodeId, long offset, long length) {}

    @Override
    public boolean canMapUncachedFiles() {
        return true;
    }

    @Override
    public boolean canStore() {
        return stores;
    }

    @Override
    public BufferRange storeBuffer() {
        beforeLoading.run();
        return new BufferRange(NativeBuffer.allocate(MAX_BYTES + 2 * Vfs.READ_SLACK_BYTES), 0, MAX_BYTES);
    }

    @Override
    public void store(long inodeId, int count) {}

    @Override
    public void close() throws IOException {
        try (mount;
                source;
                state) {
            vfs.close();
        }
    }
}
