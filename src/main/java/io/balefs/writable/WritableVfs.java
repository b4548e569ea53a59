package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.sys.Fd;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Freshness;
import io.balefs.vfs.Invalidations;
import io.balefs.vfs.KernelCache;
import io.balefs.vfs.Vfs;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.SharedSlab;
import java.io.IOException;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * A view of a source that passes every change through to it, and serves the rest from a read-only {@link Vfs}. It has
 * node ids of its own, which follow a file through writes and renames. Threads and errors are as for the {@code Vfs};
 * a change must be made by a thread that may wait, and never twice.
 */
public final class WritableVfs implements AutoCloseable {
    private static final Duration BRIEF = Duration.ofSeconds(1);
    private static final Duration STALL = Duration.ofSeconds(2);

    public final LookupOps lookupOps;
    public final AttributeOps attributeOps;
    public final NamespaceOps namespaceOps;
    public final OpenOps openOps;
    public final DataOps dataOps;
    public final DirectoryOps directoryOps;
    public final LockOps lockOps;

    private final Parts parts;
    private final @Nullable BoundedLookups bounded;

    /**
     * The surroundings of a mount.
     *
     * @param state a file whose contents from {@code stateOffset} on reach a successor
     * @param inUserNamespace whether the kernel knows no ids but the mounting user's
     */
    public record Options(Fd state, long stateOffset, Duration ttl, Freshness freshness, boolean inUserNamespace) {}

    public WritableVfs(PosixSource source, Vfs vfs, Options setting, KernelCache kernel, PageCache pageCache)
            throws IOException {
        SharedSlab slab = new SharedSlab(setting.state, setting.stateOffset);
        InodeTable table = new InodeTable(slab);
        Handles handles = new Handles(slab);
        PendingRenames renames = new PendingRenames();
        CacheCoherence barrier = vfs.coherence();
        parts = new Parts(
                source,
                vfs,
                barrier,
                table,
                handles,
                renames,
                new InodeResolver(source, table, handles, renames, barrier),
                new CacheBindings(vfs, barrier, table),
                new Invalidations(),
                pageCache,
                Math.min(BRIEF.toNanos(), setting.ttl.toNanos()),
                setting.inUserNamespace);
        InodeRegistrar registrar = new InodeRegistrar(parts);
        PageCachePreloader preloader = new PageCachePreloader(parts);
        ChangeTracker changes = new ChangeTracker(parts, preloader);
        bounded = setting.freshness == Freshness.STRICT
                ? null
                : new BoundedLookups(STALL, entry -> table.forget(entry.id(), 1));
        lookupOps = new LookupOps(parts, registrar, bounded);
        attributeOps = new AttributeOps(parts, registrar, changes);
        namespaceOps = new NamespaceOps(parts, registrar, changes);
        dataOps = new DataOps(parts);
        directoryOps = new DirectoryOps(parts, registrar);
        lockOps = new LockOps(parts, changes);
        openOps = new OpenOps(parts, registrar, changes, lockOps, preloader);
        parts.kernel().attach(kernel);
        vfs.attach(parts.bindings().translating(kernel));
    }

    /** Whether other users are let in. Each is then served under their own identity, and the kernel enforces ACLs. */
    public boolean isShared() {
        return parts.vfs().servesAcls();
    }

    /** How many handles are open for writing or hold a lock. They would not outlast a restart. */
    public long handlesLostOnRestart() {
        return parts.handles().perishable();
    }

    @Override
    public void close() {
        parts.kernel().close();
        if (bounded != null) {
            bounded.close();
        }
    }
}
