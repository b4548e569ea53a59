package io.balefs.vfs;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.mount.FilesystemStack;
import io.balefs.mount.MountSpec;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.InodeCalls;
import io.balefs.sys.IoAction;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.KernelCache;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Calls a read-only mount as the kernel and the request loop do: each request starts on a thread that may not wait, and
 * is run again under a more generous blocking policy when it asks for that. The kernel id
 * table outlasts {@link #crash}, as the supervisor's memory does.
 */
final class FakeKernel implements KernelCache, AutoCloseable {
    final FakeSource source = new FakeSource();

    /** The names that the mount has told the kernel to drop. */
    final List<String> droppedNames = new CopyOnWriteArrayList<>();

    /** The ids whose listings or pages the mount has told the kernel to drop. */
    final List<Long> droppedPages = new CopyOnWriteArrayList<>();

    final NameCache names;

    private final AtomicLong lookupRequests = new AtomicLong();
    private final Path sourcePath;
    private final Path cachePath;
    private final MountSpec options;
    private final Clock clock;
    private final Fd sourceRoot;
    private final Fd state;
    private final Map<Long, Long> lookups = new ConcurrentHashMap<>();
    private OptionalLong cacheBytes;
    private InProcessMount mount;
    private ReadOnlyVfs vfs;

    FakeKernel(Path sourcePath, Path cachePath, OptionalLong cacheBytes, MountSpec options, Clock clock)
            throws IOException {
        this.sourcePath = sourcePath;
        this.cachePath = cachePath;
        this.cacheBytes = cacheBytes;
        this.options = options;
        this.clock = clock;
        names = new NameCache(clock);
        Path stateFile = Files.createTempFile("balefs-test-", ".state");
        state = Fd.open(stateFile.toString(), Fd.O_RDWR);
        Files.delete(stateFile);
        sourceRoot = Fd.open(sourcePath.toString(), Fd.O_RDONLY);
        start(null);
    }

    private void start(FilesystemStack.Predecessor predecessor) throws IOException {
        SourceMetrics metrics = new SourceMetrics();
        metrics.intercept(source);
        PosixSource root =
                PosixSource.inherit(sourcePath.toString(), InodeCalls.reopen(sourceRoot, Fd.O_RDONLY), metrics);
        mount = new InProcessMount(root, cachePath, cacheBytes, options, clock, predecessor);
        vfs = ReadOnlyVfs.open(mount.vfs(), state, 0, predecessor == null);
        vfs.attach(this);
    }

    InProcessMount mount() {
        return mount;
    }

    ReadOnlyVfs vfs() {
        return vfs;
    }

    /** Replaces the daemon, and does something while there is none. */
    void crash(IoAction meanwhile) throws IOException {
        vfs.close();
        FilesystemStack.Predecessor predecessor = mount.handOver();
        meanwhile.run();
        start(predecessor);
    }

    /** Unmounts and mounts again. */
    void remount(OptionalLong newCacheBytes) throws IOException {
        vfs.close();
        mount.close();
        state.truncate(0);
        lookups.clear();
        names.clear();
        cacheBytes = newCacheBytes;
        start(null);
    }

    static <T> T request(IoSupplier<T> work) throws IOException {
        try {
            for (BlockingPolicy policy = BlockingPolicy.NEVER; ; ) {
                policy.setForThread();
                try {
                    return work.run();
                } catch (BlockingPolicy.WouldBlockException e) {
                    assertThat(e.needed()).isGreaterThan(policy);
                    policy = e.needed();
                }
            }
        } finally {
            BlockingPolicy.UNBOUNDED.setForThread();
        }
    }

    Entry lookup(long parent, String name) throws IOException {
        lookupRequests.incrementAndGet();
        Entry entry = counted(request(() -> vfs.lookup(parent, Name.of(name))));
        names.put(parent, name, entry);
        return entry;
    }

    /** As {@link #lookup}, but without a request if the name is still remembered. */
    Entry resolve(long parent, String name) throws IOException {
        Entry remembered = names.get(parent, name);
        return remembered != null ? remembered : lookup(parent, name);
    }

    /** As {@link #find}, with the names that are remembered. */
    Entry resolve(String path) throws IOException {
        Entry entry = getattr(Vfs.ROOT);
        for (String name : ByteStrings.split(path, '/')) {
            entry = entry.exists() ? resolve(entry.id(), name) : entry;
        }
        return entry;
    }

    long lookupRequests() {
        return lookupRequests.get();
    }

    /** Lets time pass in small steps, and waits after each step for the mount's background checks and notifications. */
    void pass(FakeClock time, Duration duration, int steps) throws IOException {
        for (int step = 0; step < steps; step++) {
            time.advance(duration.dividedBy(steps));
            awaitBackgroundWork();
        }
    }

    void awaitBackgroundWork() throws IOException {
        awaitAll(List.of(mount.vfs().sweep().advance()));
        // The second round acts on what the checks of the first round found.
        awaitAll(mount.vfs().leases().runRound());
        awaitAll(mount.vfs().leases().runRound());
    }

    private static void awaitAll(List<Future<?>> tasks) throws IOException {
        for (Future<?> task : tasks) {
            assertThat(Threads.finishesWithin(task, TimeUnit.MINUTES.toNanos(1)))
                    .isTrue();
        }
    }

    private Entry counted(Entry entry) {
        if (entry.exists()) {
            lookups.merge(entry.id(), 1L, Long::sum);
        }
        return entry;
    }

    /** Looks up each name of a path. */
    Entry find(String path) throws IOException {
        Entry entry = getattr(Vfs.ROOT);
        for (String name : ByteStrings.split(path, '/')) {
            entry = entry.exists() ? lookup(entry.id(), name) : entry;
        }
        return entry;
    }

    Entry getattr(long id) throws IOException {
        return request(() -> vfs.getattr(id));
    }

    byte[] read(long id, long offset, int length) throws IOException {
        try (NativeBuffer buffer = NativeBuffer.allocate(length + Vfs.READ_SLACK_BYTES)) {
            return buffer.toArray(0, request(() -> vfs.read(id, offset, buffer, 0, length, Vfs.NO_CALLER)));
        }
    }

    byte[] readAll(long id, int pieceBytes) throws IOException {
        ByteArrayOutputStream content = new ByteArrayOutputStream();
        byte[] piece;
        do {
            piece = read(id, content.size(), pieceBytes);
            content.writeBytes(piece);
        } while (piece.length > 0);
        return content.toByteArray();
    }

    String text(long id) throws IOException {
        return new String(readAll(id, 1 << 17), UTF_8);
    }

    String text(String path) throws IOException {
        return text(find(path).id());
    }

    /** The names in a directory, each with the entry that came with it, if any. */
    Map<String, Entry> list(long directory, int entriesAReply) throws IOException {
        Map<String, Entry> all = new HashMap<>();
        long[] cookie = {0};
        for (Reply reply; ; cookie[0] = reply.cookie) {
            reply = request(() -> {
                Reply fresh = new Reply(entriesAReply);
                vfs.readdir(directory, cookie[0], true, fresh);
                return fresh;
            });
            if (reply.entries.isEmpty()) {
                assertThat(all).containsKeys(".", "..");
                return all;
            }
            reply.entries.forEach((name, entry) -> {
                assertThat(all).doesNotContainKey(name);
                all.put(name, entry == null ? null : counted(entry));
                if (entry != null) {
                    names.put(directory, name, entry);
                }
            });
        }
    }

    /** Forgets every inode, as the kernel does when memory is short. */
    void forgetAll() {
        names.clear();
        lookups.forEach(vfs::forget);
        lookups.clear();
    }

    int heldInodes() {
        return lookups.size();
    }

    @Override
    public boolean dropNode(long id, boolean withPages) {
        if (withPages) {
            droppedPages.add(id);
        }
        names.removeNamesOf(id);
        return id == Vfs.ROOT || lookups.containsKey(id);
    }

    @Override
    public void dropName(long directory, Name name) {
        if (directory == Vfs.ROOT || lookups.containsKey(directory)) {
            droppedNames.add(name.toString());
        }
        names.remove(directory, name.toString());
    }

    @Override
    public void close() throws IOException {
        vfs.close();
        mount.close();
        state.close();
        sourceRoot.close();
    }

    private static final class Reply implements DirectorySink {
        final Map<String, Entry> entries = new HashMap<>();
        final int room;
        long cookie;

        Reply(int room) {
            this.room = room;
        }

        @Override
        public boolean fits(Name name) {
            return entries.size() < room;
        }

        @Override
        public void add(Name name, long next, int type, long inode, Entry entry) {
            assertThat(entries).doesNotContainKey(name.toString());
            entries.put(name.toString(), entry);
            cookie = next;
        }
    }
}
