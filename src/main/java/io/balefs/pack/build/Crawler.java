package io.balefs.pack.build;

import io.balefs.pack.PackEntry;
import io.balefs.pack.build.PackProgress.Reason;
import io.balefs.pack.work.OrderedExecutor;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.util.Clock;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Lists the source's directories in parallel. It adds the directories' entries to the {@link EntryTable}, and
 * everything that may go into a shard to the {@link MemberTable}. It finishes each depth before it starts the next, and
 * numbers directories in the order of their paths, so their numbers do not depend on timing.
 */
final class Crawler {
    /** The type that readdir gives when the filesystem does not report types: DT_UNKNOWN. */
    private static final int UNKNOWN_TYPE = 0;

    private final PosixSource source;
    private final PackPermissions permissions;
    private final Omissions omissions;
    private final MemberTable members;
    private final EntryTable entries;
    private final PackProgress progress;
    private final Clock clock;
    private final @Nullable BackgroundRun background;

    /** The directories that have been found. A key is a depth and a path, and its value is the parent's number. */
    private final ScratchDb.Table queue;

    private int nextNumber = PackEntry.ROOT_DIRECTORY;

    Crawler(
            PosixSource source,
            PackPermissions permissions,
            Omissions omissions,
            ScratchDb scratch,
            MemberTable members,
            EntryTable entries,
            PackProgress progress,
            Clock clock,
            @Nullable BackgroundRun background) {
        this.source = source;
        this.permissions = permissions;
        this.omissions = omissions;
        this.queue = scratch.newTable();
        this.members = members;
        this.entries = entries;
        this.progress = progress;
        this.clock = clock;
        this.background = background;
    }

    void crawl() throws IOException {
        enqueue(0, PackEntry.ROOT_DIRECTORY, SourcePath.ROOT);
        try (OrderedExecutor executor = BackgroundRun.executorFor(background)) {
            int depth = 0;
            while (listDepth(depth, executor)) {
                depth++;
            }
        }
        if (background != null) {
            background.listings().save();
        }
    }

    private void enqueue(int depth, int parent, SourcePath directory) throws IOException {
        byte[] path = directory.bytes();
        queue.put(
                ByteBuffer.allocate(Integer.BYTES + path.length)
                        .putInt(depth)
                        .put(path)
                        .array(),
                bytesOf(parent));
    }

    private static byte[] bytesOf(int number) {
        return ByteBuffer.allocate(Integer.BYTES).putInt(number).array();
    }

    /** Lists every directory at one depth, and returns whether there was any. */
    private boolean listDepth(int depth, OrderedExecutor executor) throws IOException {
        int first = nextNumber;
        queue.scan(bytesOf(depth), (key, value) -> {
            SourcePath path = SourcePath.of(ByteStrings.decode(Arrays.copyOfRange(key, Integer.BYTES, key.length)));
            int parent = ByteBuffer.wrap(value).getInt();
            int number = nextNumber++;
            executor.submit(() -> {
                Reason omitted = list(path, number, parent, depth);
                if (omitted != null) {
                    entries.add(omissions.leaveOut(parent, path, omitted));
                }
                if (background != null) {
                    background.checkpoints().pass(background.listings()::save);
                }
            });
        });
        executor.finish();
        return nextNumber > first;
    }

    /** Lists one directory. Returns null, or the reason why the directory is left out. */
    private @Nullable Reason list(SourcePath path, int number, int parent, int depth) throws IOException {
        if (omissions.isExcluded(path)) {
            return Reason.EXCLUDED;
        }
        ListingLog.NameVisitor addChild =
                (name, isDirectory) -> addChild(number, path.child(name), isDirectory, depth + 1);
        try {
            if (background != null) {
                background.host().beforeListing(path);
                ListingLog.Listing earlier = background.listings().find(path);
                if (earlier != null && background.listings().isWhole(earlier)) {
                    background.listings().replay(earlier, addChild);
                    addDirectory(path, number, parent, earlier.attributes(), earlier.settled());
                    return null;
                }
            }
            Attributes attributes = source.stat(path, true);
            if (!attributes.isDirectory()) {
                return Reason.CHANGED;
            }
            try (SourceFile opened = source.open(path)) {
                if (!path.isRoot() && permissions.access(attributes, opened) == PackPermissions.Access.RESTRICTED) {
                    return Reason.RESTRICTED;
                }
            }
            boolean settled = Timestamps.awaitSettled(attributes, clock);
            if (background == null) {
                listSource(path, addChild);
            } else {
                background.listings().record(path, attributes, settled, names -> listSource(path, names), addChild);
            }
            addDirectory(path, number, parent, attributes, settled);
            return null;
        } catch (ErrnoException e) {
            if (path.isRoot()) {
                throw new UserError("cannot list " + source.location(), e);
            }
            return Omissions.reasonFor(e, source, path);
        }
    }

    private void listSource(SourcePath path, ListingLog.NameVisitor visitor) throws IOException {
        source.list(
                path,
                (name, type, inode) -> visitor.visit(
                        name, type == Attributes.DIRECTORY || (type == UNKNOWN_TYPE && isDirectory(path.child(name)))));
    }

    private void addDirectory(SourcePath path, int number, int parent, Attributes attributes, boolean settled)
            throws IOException {
        members.addDirectory(number, path, attributes);
        // A mount never trusts a listing that has no version, but it can still use the files in that listing.
        entries.add(PackEntry.self(number, path.name(), settled ? attributes : Attributes.NONE, parent));
        if (!path.isRoot()) {
            entries.add(PackEntry.subdirectory(parent, path.name(), attributes, number));
        }
        progress.addDirectory();
    }

    private void addChild(int directory, SourcePath path, boolean isDirectory, int depth) throws IOException {
        if (isDirectory) {
            enqueue(depth, directory, path);
        } else {
            members.addLeaf(directory, path);
            progress.addFound();
        }
    }

    private boolean isDirectory(SourcePath path) throws IOException {
        try {
            return source.stat(path, false).isDirectory();
        } catch (ErrnoException e) {
            return false; // MemberLoader meets the same error, and deals with it
        }
    }
}
