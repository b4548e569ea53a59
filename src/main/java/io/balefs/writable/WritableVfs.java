package io.balefs.writable;

import io.balefs.source.Source;
import io.balefs.sys.Fd;
import io.balefs.vfs.Freshness;
import io.balefs.vfs.Invalidations;
import io.balefs.vfs.KernelCache;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.WriteBarrier;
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

    public final Finder finder;
    public final Metadata metadata;
    public final Namespace namespace;
    public final Opener opener;
    public final Contents contents;
    public final Listings listings;
    public final Locks locks;

    private final Parts parts;
    private final @Nullable BoundedLookups bounded;

    /**
     * The surroundings of a mount.
     *
     * @param state a file whose contents from {@code stateOffset} on reach a successor
     * @param inUserNamespace whether the kernel knows no ids but the mounting user's
     */
    public record Setting(Fd state, long stateOffset, Duration ttl, Freshness freshness, boolean inUserNamespace) {}

    public WritableVfs(Source source, Vfs vfs, Setting setting, KernelCache kernel, Pages pages) throws IOException {
        Cells cells = new Cells(setting.state, setting.stateOffset);
        NodeTable table = new NodeTable(cells);
        Handles handles = new Handles(cells);
        Renames renames = new Renames();
        WriteBarrier barrier = vfs.writeBarrier();
        parts = new Parts(
                source,
                vfs,
                barrier,
                table,
                handles,
                renames,
                new Reach(source, table, handles, renames, barrier),
                new Bindings(vfs, barrier, table),
                new Invalidations(),
                pages,
                Math.min(BRIEF.toNanos(), setting.ttl.toNanos()),
                setting.inUserNamespace);
        Admission admission = new Admission(parts);
        Primer primer = new Primer(parts);
        Changes changes = new Changes(parts, primer);
        bounded = setting.freshness == Freshness.STRICT
                ? null
                : new BoundedLookups(STALL, entry -> table.forget(entry.id(), 1));
        finder = new Finder(parts, admission, bounded);
        metadata = new Metadata(parts, admission, changes);
        namespace = new Namespace(parts, admission, changes);
        contents = new Contents(parts);
        listings = new Listings(parts, admission);
        locks = new Locks(parts, changes);
        opener = new Opener(parts, admission, changes, locks, primer);
        parts.kernel().attach(kernel);
        vfs.attach(parts.bindings().translating(kernel));
    }

    /** Whether other users are let in. Each is then served under their own identity, and the kernel enforces ACLs. */
    public boolean isShared() {
        return parts.vfs().servesAcls();
    }

    /** How many handles are open for writing or hold a lock. They would not outlast a restart. */
    public long perishableHandles() {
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
