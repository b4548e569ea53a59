package io.balefs.fuse.libfuse;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.fuse.ErrorBoundary;
import io.balefs.fuse.KernelMountOptions;
import io.balefs.fuse.Mounter;
import io.balefs.fuse.RequestCounts;
import io.balefs.fuse.Transport;
import io.balefs.fuse.wire.Opcode;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.StatFs;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.ReadOnlyVfs;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.Charset;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import jnr.ffi.Pointer;
import jnr.ffi.Struct;
import org.jspecify.annotations.Nullable;
import ru.serce.jnrfuse.FuseFillDir;
import ru.serce.jnrfuse.FuseStubFS;
import ru.serce.jnrfuse.struct.FileStat;
import ru.serce.jnrfuse.struct.FuseFileInfo;
import ru.serce.jnrfuse.struct.Statvfs;

/**
 * Serves the {@link ReadOnlyVfs} through libfuse 2's path API: a fallback, and an independent check on the default
 * transport. That API has one timeout for all entries and cannot invalidate, so the kernel is allowed to keep nothing.
 *
 * <p>jnr-fuse converts paths with the JVM's default charset. The launcher sets that to Latin-1, which preserves every
 * byte.
 *
 * <p>libfuse starts and ends the threads that call the callbacks, and each of them may wait for the source.
 */
public final class JnrFuseTransport extends FuseStubFS implements Transport {
    private static final String OPTIONS = "use_ino,entry_timeout=0,attr_timeout=0,negative_timeout=0";
    private static final int R_OK = 4;

    /** Each libfuse thread's buffer for reads. The garbage collector frees it after the thread has ended. */
    private static final ThreadLocal<NativeBuffer> READ_BUFFER = ThreadLocal.withInitial(
            () -> NativeBuffer.allocate(KernelMountOptions.MAX_READ_BYTES + 2 * Vfs.READ_SLACK_BYTES));

    private final ReadOnlyVfs vfs;
    private final Warnings warnings;
    private final RequestCounts counts = new RequestCounts();
    private final CompletableFuture<Boolean> initialized = new CompletableFuture<>();

    /** The thread that runs libfuse's loop. libfuse joins its own threads before the loop returns. */
    private final CompletableFuture<Thread> loopThread = new CompletableFuture<>();

    private final Map<Long, ResolvedPath> handles = new ConcurrentHashMap<>();
    private final AtomicLong lastHandle = new AtomicLong();

    /**
     * The version of the file that was last opened at each path. The kernel has one page cache for a path, so only that
     * version may fill it.
     */
    private final Cache<String, Attributes> lastOpened;

    private JnrFuseTransport(ReadOnlyVfs vfs, MemoryBudget.Share memory, Warnings warnings) {
        lastOpened = memory.limit(Caffeine.newBuilder()
                .maximumSize(Tuning.CURRENT.libfuseEntries())
                .executor(Runnable::run)
                .build());
        this.vfs = vfs;
        this.warnings = warnings;
    }

    /** Mounts, and returns once requests are being answered. */
    public static Transport mount(
            ReadOnlyVfs vfs, String source, String mountPoint, MemoryBudget.Share memory, Warnings warnings)
            throws IOException {
        JnrFuseTransport transport;
        try {
            transport = new JnrFuseTransport(vfs, memory, warnings);
        } catch (UnsatisfiedLinkError e) {
            throw new UserError(
                    "--transport jnr-fuse needs libfuse 2. Install libfuse2, or use the default transport.");
        }
        String[] arguments = {
            "balefs",
            "-f",
            "-o",
            forLibfuse(Mounter.namingOptions(source, false) + "," + OPTIONS),
            forLibfuse(mountPoint)
        };
        Threads.start("balefs-libfuse", () -> transport.loop(arguments));
        if (!Threads.await(transport.initialized)) {
            throw new UserError("cannot mount on " + mountPoint + ": libfuse 2 refused");
        }
        return transport;
    }

    private static String forLibfuse(String text) {
        return new String(ByteStrings.encode(text), Charset.defaultCharset());
    }

    private void loop(String[] arguments) {
        loopThread.complete(Thread.currentThread());
        try {
            libFuse.fuse_main_real(arguments.length, arguments, fuseOperations, Struct.size(fuseOperations), null);
        } finally {
            initialized.complete(false);
        }
    }

    /** jffi would turn an exception that escapes a callback into 0, which means success. */
    static int guard(Warnings warnings, IoSupplier<Integer> callback) {
        try {
            return callback.run();
        } catch (Throwable e) {
            return -ErrorBoundary.errnoOf(e, warnings);
        }
    }

    private int serve(Opcode opcode, IoSupplier<Integer> callback) {
        counts.add(opcode);
        return guard(warnings, callback);
    }

    private interface EntryFunction<T> {
        T apply(Entry entry) throws IOException;
    }

    private <T> T withEntry(String path, EntryFunction<T> function) throws IOException {
        try (ResolvedPath resolved = new ResolvedPath(vfs, path)) {
            return function.apply(resolved.entry());
        }
    }

    private Entry entryOf(FuseFileInfo file) {
        return requireNonNull(handles.get(file.fh.get())).entry();
    }

    @Override
    public @Nullable Pointer init(Pointer connection) {
        initialized.complete(true);
        return null;
    }

    @Override
    public int getattr(String path, FileStat stat) {
        return serve(Opcode.GETATTR, () -> withEntry(path, entry -> fill(stat, entry)));
    }

    @Override
    public int fgetattr(String path, FileStat stat, FuseFileInfo file) {
        return serve(Opcode.GETATTR, () -> fill(stat, vfs.getattr(entryOf(file).id())));
    }

    private static int fill(FileStat stat, Entry entry) {
        Attributes file = entry.attributes();
        stat.st_ino.set(entry.inode());
        stat.st_mode.set(file.mode());
        stat.st_nlink.set(file.links());
        stat.st_uid.set(Integer.toUnsignedLong(file.uid()));
        stat.st_gid.set(Integer.toUnsignedLong(file.gid()));
        stat.st_rdev.set(Integer.toUnsignedLong(file.rdev()));
        stat.st_size.set(entry.size());
        stat.st_blksize.set(file.blockSize());
        stat.st_blocks.set(file.blocks());
        stat.st_atim.tv_sec.set(file.atime());
        stat.st_atim.tv_nsec.set(file.atimeNsec());
        stat.st_mtim.tv_sec.set(file.mtime());
        stat.st_mtim.tv_nsec.set(file.mtimeNsec());
        stat.st_ctim.tv_sec.set(file.ctime());
        stat.st_ctim.tv_nsec.set(file.ctimeNsec());
        return 0;
    }

    @Override
    public int readlink(String path, Pointer into, long size) {
        return serve(Opcode.READLINK, () -> {
            byte[] target = withEntry(path, link -> vfs.readlink(link.id()));
            int length = (int) Math.min(target.length, size - 1);
            into.put(0, target, 0, length);
            into.putByte(length, (byte) 0);
            return 0;
        });
    }

    @Override
    public int access(String path, int mask) {
        return serve(
                Opcode.ACCESS,
                () -> withEntry(path, entry -> {
                    vfs.access(entry.id(), mask);
                    return 0;
                }));
    }

    /** The list is always empty, because this transport serves no ACLs. See {@link ReadOnlyVfs#listxattr}. */
    @Override
    public int listxattr(String path, Pointer into, long size) {
        return serve(Opcode.LISTXATTR, () -> 0);
    }

    @Override
    public int open(String path, FuseFileInfo file) {
        return serve(Opcode.OPEN, () -> {
            lastOpened.put(path, openForReading(path, file).attributes());
            return 0;
        });
    }

    @Override
    public int opendir(String path, FuseFileInfo directory) {
        return serve(Opcode.OPENDIR, () -> {
            openForReading(path, directory);
            return 0;
        });
    }

    private Entry openForReading(String path, FuseFileInfo file) throws IOException {
        ResolvedPath resolved = new ResolvedPath(vfs, path);
        try {
            vfs.access(resolved.entry().id(), R_OK);
        } catch (IOException e) {
            resolved.close();
            throw e;
        }
        long handle = lastHandle.incrementAndGet();
        handles.put(handle, resolved);
        file.fh.set(handle);
        return resolved.entry();
    }

    @Override
    public int release(String path, FuseFileInfo file) {
        return serve(Opcode.RELEASE, () -> close(file));
    }

    @Override
    public int releasedir(String path, FuseFileInfo directory) {
        return serve(Opcode.RELEASEDIR, () -> close(directory));
    }

    private int close(FuseFileInfo file) {
        requireNonNull(handles.remove(file.fh.get())).close();
        return 0;
    }

    @Override
    public int read(String path, Pointer into, long size, long offset, FuseFileInfo file) {
        return serve(Opcode.READ, () -> {
            long id = entryOf(file).id();
            Attributes own = entryOf(file).attributes();
            Attributes latest = lastOpened.getIfPresent(path);
            if (latest != null && !(latest.visibleInode() == own.visibleInode() && latest.sameData(own))) {
                throw new ErrnoException(Errno.ESTALE);
            }
            NativeBuffer buffer = READ_BUFFER.get();
            int count = vfs.read(
                    id, offset, buffer, 0, (int) Math.min(size, KernelMountOptions.MAX_READ_BYTES), Vfs.NO_CALLER);
            into.put(0, buffer.toArray(0, count), 0, count);
            return count;
        });
    }

    @Override
    public int readdir(String path, Pointer into, FuseFillDir filler, long cookie, FuseFileInfo directory) {
        return serve(Opcode.READDIR, () -> {
            vfs.readdir(entryOf(directory).id(), cookie, false, new Filler(into, filler));
            return 0;
        });
    }

    /** libfuse says that its buffer is full only by refusing an entry. The next READDIR asks for that entry again. */
    private static final class Filler implements DirectorySink {
        private final Pointer into;
        private final FuseFillDir filler;
        private final FileStat stat;
        private boolean full;

        Filler(Pointer into, FuseFillDir filler) {
            this.into = into;
            this.filler = filler;
            stat = new FileStat(into.getRuntime());
        }

        @Override
        public boolean fits(Name name) {
            return !full;
        }

        @Override
        public void add(Name name, long cookie, int type, long inode, @Nullable Entry entry) {
            stat.st_mode.set(type);
            stat.st_ino.set(inode == 0 ? cookie : inode);
            ByteBuffer text = ByteBuffer.wrap(Arrays.copyOf(name.bytes(), name.bytes().length + 1));
            full = filler.apply(into, text, Struct.getMemory(stat), cookie) != 0;
        }
    }

    @Override
    public int statfs(String path, Statvfs out) {
        return serve(Opcode.STATFS, () -> {
            StatFs stats = vfs.statfs();
            out.f_bsize.set(stats.blockBytes());
            out.f_frsize.set(stats.fragmentBytes());
            out.f_blocks.set(stats.blocks());
            out.f_bfree.set(stats.freeBlocks());
            out.f_bavail.set(stats.availableBlocks());
            out.f_files.set(stats.files());
            out.f_ffree.set(stats.freeFiles());
            out.f_namemax.set(stats.nameBytes());
            return 0;
        });
    }

    @Override
    public void awaitUnmount() throws InterruptedIOException {
        try {
            loopThread.join().join();
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
    }

    @Override
    public boolean stop() throws InterruptedIOException {
        Thread thread = loopThread.join();
        try {
            thread.join(STOP_TIMEOUT.toMillis());
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
        if (thread.isAlive()) {
            return false;
        }
        // After an abort, the kernel sends no RELEASE for the files that were open.
        handles.values().forEach(ResolvedPath::close);
        handles.clear();
        lastOpened.invalidateAll();
        return true;
    }

    /** libfuse's threads wait for the source themselves, so a stall cannot be told from a fault. */
    @Override
    public boolean hasTakenRequests() {
        return true;
    }

    @Override
    public Map<String, Long> requests() {
        return counts.snapshot();
    }
}
