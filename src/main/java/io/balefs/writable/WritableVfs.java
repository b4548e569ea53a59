package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.sys.Fd;
import io.balefs.util.BlockingPolicy;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.api.KernelCache;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.SharedSlab;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/**
 * A view of a source that passes every change through to it, and serves the rest from a read-only {@link Vfs}. It has
 * ids of its own, the inodeIds of the {@link InodeTable}, which follow a file through writes and renames. This class
 * wires the parts and owns their threads, descriptors and memory; the public fields answer the requests.
 *
 * <p>Threads and errors are as for the {@code Vfs}, with one more rule. A request that changes the source must never
 * run twice, so it has to start on a thread whose policy is {@link BlockingPolicy#UNBOUNDED}.
 */
public final class WritableVfs implements AutoCloseable {
    private static final Duration MAX_BRIEF_TTL = Duration.ofSeconds(1);
    private static final Duration STALL_LIMIT = Duration.ofSeconds(2);

    public final LookupOps lookupOps;
    public final AttributeOps attributeOps;
    public final NamespaceOps namespaceOps;
    public final OpenOps openOps;
    public final DataOps dataOps;
    public final DirectoryOps directoryOps;
    public final LockOps lockOps;

    private final Vfs cache;
    private final SharedSlab slab;
    private final InodeTable table;
    private final Handles handles;
    private final Invalidations invalidations;
    private final @Nullable BoundedLookups boundedLookups;
    private final InodeResolver resolver;
    private final CacheBindings bindings;

    /**
     * The settings of a mount.
     *
     * @param state a file whose contents from {@code stateOffset} on reach a successor; the caller keeps it open until
     *     {@link #close}
     * @param inUserNamespace whether the kernel knows no user or group but the mounting user's
     */
    public record Options(Fd state, long stateOffset, Duration ttl, Freshness freshness, boolean inUserNamespace) {}

    /** Takes over what an earlier daemon left in the state file, and starts the background threads. */
    public static WritableVfs open(
            PosixSource source, Vfs cache, Options options, KernelCache kernel, PageCache pageCache)
            throws IOException {
        Deque<Runnable> undo = new ArrayDeque<>();
        try {
            SharedSlab slab = SharedSlab.open(options.state, options.stateOffset);
            undo.push(slab::close);
            InodeTable table = InodeTable.open(slab);
            undo.push(table::close);
            Handles handles = Handles.open(slab);
            Invalidations invalidations = Invalidations.start();
            undo.push(invalidations::close);
            BoundedLookups boundedLookups = options.freshness == Freshness.STRICT
                    ? null
                    : BoundedLookups.start(STALL_LIMIT, late -> table.forget(late.id(), 1));
            undo.clear();
            WritableVfs vfs = new WritableVfs(
                    source, cache, options, pageCache, slab, table, handles, invalidations, boundedLookups);
            invalidations.attach(kernel);
            cache.attach(vfs.bindings.translatingTo(kernel));
            return vfs;
        } finally {
            undo.forEach(Runnable::run);
        }
    }

    private WritableVfs(
            PosixSource source,
            Vfs cache,
            Options options,
            PageCache pageCache,
            SharedSlab slab,
            InodeTable table,
            Handles handles,
            Invalidations invalidations,
            @Nullable BoundedLookups boundedLookups) {
        this.cache = cache;
        this.slab = slab;
        this.table = table;
        this.handles = handles;
        this.invalidations = invalidations;
        this.boundedLookups = boundedLookups;

        CacheCoherence coherence = cache.coherence();
        PendingRenames renames = new PendingRenames();
        KernelEntries entries =
                new KernelEntries(Math.min(MAX_BRIEF_TTL.toNanos(), options.ttl.toNanos()), options.inUserNamespace);
        bindings = new CacheBindings(cache, coherence, table);
        resolver = new InodeResolver(source, table, handles, renames, coherence);
        InodeRegistrar registrar =
                new InodeRegistrar(source, cache, coherence, table, handles, invalidations, pageCache, entries);
        CachedLookups cachedLookups = new CachedLookups(cache, coherence, bindings, table, registrar, renames);
        PageCachePreloader preloader = new PageCachePreloader(table, handles, bindings, pageCache);
        ChangeTracker changes =
                new ChangeTracker(source, coherence, bindings, table, handles, resolver, preloader, invalidations);

        lookupOps = new LookupOps(source, table, bindings, cachedLookups, resolver, registrar, boundedLookups);
        attributeOps =
                new AttributeOps(source, cache, bindings, table, handles, resolver, changes, invalidations, entries);
        namespaceOps = new NamespaceOps(source, table, resolver, registrar, changes, renames);
        dataOps = new DataOps(source, bindings, table, handles, resolver, pageCache);
        directoryOps = new DirectoryOps(source, bindings, table, handles, resolver, registrar);
        lockOps = new LockOps(source, handles, resolver, changes, pageCache);
        openOps = new OpenOps(
                source, bindings, table, handles, resolver, registrar, changes, lockOps, preloader, pageCache, entries);
    }

    /** Whether other users are let in. Each is then served under their own identity, and the kernel enforces ACLs. */
    public boolean isShared() {
        return cache.servesAcls();
    }

    /** How many handles are open for writing or hold a lock. They would give EIO after a restart. */
    public long handlesLostOnRestart() {
        return handles.countLostOnRestart();
    }

    /**
     * Ends the threads, closes every descriptor and unmaps the shared memory, whose contents stay for a successor. Call
     * it after the transport has stopped, because later requests fail. The cache and the source stay open.
     */
    @Override
    public void close() {
        if (boundedLookups != null) {
            boundedLookups.close();
        }
        invalidations.close();
        handles.close();
        lockOps.close();
        resolver.close();
        table.close();
        slab.close();
    }
}
