package io.balefs.source;

import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.IoAction;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.sys.StatFs;
import io.balefs.util.SingleFlight;
import java.io.IOException;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/**
 * A directory tree on the shared filesystem, reached from a descriptor so that it can be mounted over. Paths are
 * walked a component at a time: no symlink is followed, and depth has no limit. Safe for any number of threads.
 */
public final class PosixSource implements AutoCloseable {
    private static final Name DOT = Name.of(".");
    static final int WALK = Fd.O_PATH | Fd.O_DIRECTORY | Fd.O_NOFOLLOW;
    private static final int O_NOCTTY = 0400;

    /** O_NONBLOCK keeps the open from waiting if the name has become a FIFO since it was looked up. */
    private static final int READ = Fd.O_RDONLY | Fd.O_NOFOLLOW | Fd.O_NONBLOCK | O_NOCTTY;

    private final String location;
    private final SourceMetrics metrics;
    private final SingleFlight<SourceRoot, Boolean> following = new SingleFlight<>();
    private volatile SourceRoot root;
    private volatile @Nullable RootReopener finder;
    private volatile RootListener listener = new RootListener() {};
    private volatile boolean gone;

    /** Something done with a name in a directory. */
    public interface At<T> {
        T apply(Fd directory, Name name) throws IOException;
    }

    /** Is consulted and told when the source's path no longer leads to the directory that is open. */
    public interface RootListener {
        /** Whether the directory that the path now leads to may take the old one's place. */
        default boolean accepts(Attributes newRoot) {
            return true;
        }

        default void reopened(Fd newRoot) {}

        /** Says that the path still leads to the directory that is open, or does so again. */
        default void found() {}

        /** Says why the old directory stays in use although the path does not lead to it. */
        default void lost(String reason) {}
    }

    private interface InRoot<T> {
        T apply(SourceRoot root) throws IOException;
    }

    private interface AtName<T> {
        T apply(SourceRoot root, Fd directory, Name name) throws IOException;
    }

    private PosixSource(String location, SourceRoot root, SourceMetrics metrics) {
        this.location = location;
        this.root = root;
        this.metrics = metrics;
    }

    /** Opens a directory that this user can list and enter. */
    public static PosixSource open(String realPath, SourceMetrics metrics) throws IOException {
        return open(realPath, realPath, metrics);
    }

    /** Opens it by another path, as when its own is covered by a mount. */
    public static PosixSource open(String realPath, String way, SourceMetrics metrics) throws IOException {
        return new PosixSource(realPath, SourceRoot.open(way, metrics), metrics);
    }

    /** Takes over the root that an earlier daemon had open. The server is not asked, since it may be failing. */
    public static PosixSource inherit(String realPath, Fd root, SourceMetrics metrics) {
        Attributes known;
        try {
            known = root.stat(Fd.SELF, Fd.DONT_SYNC, 0);
        } catch (ErrnoException e) {
            known = Attributes.NONE; // the first check of the path will open the directory again
        }
        return new PosixSource(realPath, new SourceRoot(root, known), metrics);
    }

    /** From now on, the source is opened again by its path after errors that suggest a dead root, and on request. */
    public void follow(RootListener newFollower) {
        listener = newFollower;
        finder = new RootReopener(location, metrics, newFollower, root);
    }

    /** Checks that the path still leads to the open root. Returns whether another directory has taken its place. */
    public boolean followPath() throws IOException {
        return followPath(root, false);
    }

    private boolean followPath(SourceRoot suspect, boolean failed) throws IOException {
        RootReopener way = finder;
        return way != null
                && following.share(suspect, () -> {
                    if (!suspect.equals(root) || !suspect.retain()) {
                        return true;
                    }
                    try (suspect) {
                        SourceRoot next = way.replacementFor(suspect, failed);
                        if (next != null) {
                            root = next;
                            suspect.close();
                            listener.reopened(next.fd);
                        }
                        return next != null;
                    }
                });
    }

    /** The root's real path when it was opened. */
    public String location() {
        return location;
    }

    /** Makes this stand for originals that no longer exist: it is a pack's directory, and calls on any path in it fail. */
    public void markGone() {
        gone = true;
    }

    public boolean isGone() {
        return gone;
    }

    public boolean isSameAs(PosixSource other) {
        return root.isSameDirectory(other.root.attributes);
    }

    /** The root's attributes when it was opened. */
    public Attributes rootAsOpened() {
        return root.attributes;
    }

    /** For handing on to a process that will need to reach it. The descriptor changes when the path is followed. */
    public Fd root() {
        return root.fd;
    }

    /** Whether a file keeps its inode number for as long as it exists. */
    public boolean hasStableInodes() throws IOException {
        return inRoot(top -> top.filesystem(metrics)).hasStableInodes();
    }

    public boolean isNfs() throws IOException {
        return inRoot(top -> top.filesystem(metrics)).isNfs();
    }

    public SourceMetrics metrics() {
        return metrics;
    }

    /** With {@code sync}, the answer comes from the server and not from the client's attribute cache. */
    public Attributes stat(SourcePath path, boolean sync) throws IOException {
        int flags = Fd.NOFOLLOW | (sync ? Fd.FORCE_SYNC : 0);
        return at(Call.STAT, path, (top, directory, name) -> directory.stat(name, flags, top.attributes.device()));
    }

    public boolean exists(SourcePath path) throws IOException {
        try {
            stat(path, false);
            return true;
        } catch (ErrnoException e) {
            if (e.isAbsent()) {
                return false;
            }
            throw e;
        }
    }

    /** Runs an operation on a path's last name, in its directory. */
    public <T> T inParent(SourcePath path, At<T> operation) throws IOException {
        return inRoot(top -> walk(top, path, (same, directory, name) -> operation.apply(directory, name)));
    }

    public byte[] readlink(SourcePath path) throws IOException {
        return at(Call.READLINK, path, (top, directory, name) -> directory.readlink(name));
    }

    /** Lists a directory. After ESTALE it starts over, so the visitor can see a name twice. */
    public void list(SourcePath path, Fd.EntryVisitor visitor) throws IOException {
        at(Call.LIST, path, (top, parent, name) -> {
            try (Fd directory = parent.openDirectory(path.isRoot() ? DOT : name)) {
                directory.list(visitor);
            }
            return path;
        });
    }

    /** Throws unless this process has the access, given as the bits of {@code access(2)}. */
    public void access(SourcePath path, int mask) throws IOException {
        at(Call.ACCESS, path, (top, directory, name) -> {
            directory.access(path.isRoot() ? DOT : name, mask);
            return path;
        });
    }

    public StatFs statFs() throws IOException {
        return retrying(top -> metrics.measure(Call.STATFS, SourcePath.ROOT, top.fd::statFs));
    }

    /** Opens a file, or a directory to ask for its ACL. */
    public SourceFile open(SourcePath path) throws IOException {
        return open(path, 0);
    }

    private SourceFile open(SourcePath path, int directFlag) throws IOException {
        boolean stableInodes = hasStableInodes();
        return at(Call.OPEN, path, (top, directory, name) -> {
            Fd file = directory.open(path.isRoot() ? DOT : name, READ | directFlag, 0);
            try {
                // Lustre takes O_NONBLOCK to mean that a read must not wait for a lock, and would answer EAGAIN.
                file.setStatusFlags(directFlag);
            } catch (ErrnoException e) {
                file.close();
                throw e;
            }
            return new SourceFile(file, path, top.attributes.device(), directFlag != 0, stableInodes, metrics);
        });
    }

    /** Holds a file to ask for its version and its ACL, which needs no permission to read it. */
    public SourceFile locate(SourcePath path) throws IOException {
        boolean stableInodes = hasStableInodes();
        return at(
                Call.STAT,
                path,
                (top, directory, name) -> new SourceFile(
                        pin(path, directory, name), path, top.attributes.device(), false, stableInodes, metrics));
    }

    /**
     * Opens a file whose data the caller will cache. Data from a remote source is about to be cached twice on this node,
     * so where the source allows, O_DIRECT keeps the client from making a third copy.
     */
    public SourceFile openUncached(SourcePath path) throws IOException {
        if (root.refusesDirectReads() || !inRoot(top -> top.filesystem(metrics)).isRemote()) {
            return open(path);
        }
        try {
            return open(path, Fd.O_DIRECT);
        } catch (ErrnoException e) {
            if (!e.is(Errno.EINVAL)) {
                throw e;
            }
        }
        SourceFile file = open(path);
        try {
            // Files of other types refuse O_DIRECT everywhere, which says nothing about the source.
            if (file.version(false).isRegular()) {
                root.noteRefusedDirectRead();
            }
            return file;
        } catch (IOException e) {
            file.close();
            throw e;
        }
    }

    /** Makes a call on descriptors of this source, for a user. A fault is logged with the path of {@code subject}. */
    public <T> T call(Call kind, Object subject, Credentials user, IoSupplier<T> work) throws IOException {
        return metrics.measure(kind, subject, () -> user.run(work));
    }

    public void run(Call kind, Object subject, Credentials user, IoAction action) throws IOException {
        call(kind, subject, user, () -> {
            action.run();
            return kind;
        });
    }

    /** An O_PATH descriptor of whatever is at a path, reached with the user's own rights. */
    public Fd openPathFd(SourcePath path, Credentials user) throws IOException {
        return retrying(top -> call(
                Call.STAT, path, user, () -> walk(top, path, (same, directory, name) -> pin(path, directory, name))));
    }

    /** The attributes of a name in one of this source's directories, or with {@link Fd#SELF} of the descriptor's file. */
    public Attributes stat(Fd directory, Name name, Credentials user) throws IOException {
        return call(
                Call.STAT,
                new SourceErrors.Child(directory, name),
                user,
                () -> directory.stat(name, Fd.NOFOLLOW, device()));
    }

    /** The attributes that came with the answer to an open. */
    public Attributes statAsKnown(Fd file, Credentials user) throws IOException {
        return user.run(() -> file.stat(Fd.SELF, Fd.DONT_SYNC, device()));
    }

    /** As {@link Fd#version}. With DONT_SYNC the client answers by itself, so that is not counted. */
    public Attributes version(Fd file, int flags, Credentials user) throws IOException {
        IoSupplier<Attributes> work = () -> file.version(flags, device());
        return flags == Fd.DONT_SYNC ? user.run(work) : call(Call.STAT, file, user, work);
    }

    private int device() {
        return root.attributes.device();
    }

    private static Fd pin(SourcePath path, Fd directory, Name name) throws ErrnoException {
        return directory.open(path.isRoot() ? DOT : name, Fd.O_PATH | Fd.O_NOFOLLOW, 0);
    }

    private <T> T at(Call call, SourcePath path, AtName<T> operation) throws IOException {
        if (gone) {
            throw new ErrnoException(call == Call.ACCESS ? Errno.EACCES : Errno.EIO);
        }
        return retrying(top -> metrics.measure(call, path, () -> walk(top, path, operation)));
    }

    /** After ESTALE the client has dropped a handle that the server no longer knows, so a second walk can succeed. */
    private <T> T retrying(InRoot<T> work) throws IOException {
        try {
            return inRoot(work);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ESTALE)) {
                throw e;
            }
            return inRoot(work);
        }
    }

    /** Does the work again in the new root if the old one turns out to be dead. */
    private <T> T inRoot(InRoot<T> work) throws IOException {
        SourceRoot first = retainRoot();
        try (first) {
            return work.apply(first);
        } catch (ErrnoException e) {
            if (!SourceErrors.mayMeanDeadRoot(e) || !followPath(first, true)) {
                throw e;
            }
        }
        try (SourceRoot second = retainRoot()) {
            return work.apply(second);
        }
    }

    private SourceRoot retainRoot() throws ErrnoException {
        while (true) {
            SourceRoot current = root;
            if (current.retain()) {
                return current;
            }
            if (current.equals(root)) {
                throw new ErrnoException(Errno.EBADF); // the source has been closed
            }
        }
    }

    private static <T> T walk(SourceRoot top, SourcePath path, AtName<T> operation) throws IOException {
        Deque<Name> above = path.names();
        above.pollLast();
        Fd directory = top.fd;
        try {
            for (Name name : above) {
                Fd next = directory.open(name, WALK, 0);
                closeUnlessRoot(top, directory);
                directory = next;
            }
            return operation.apply(top, directory, path.name());
        } finally {
            closeUnlessRoot(top, directory);
        }
    }

    private static void closeUnlessRoot(SourceRoot top, Fd directory) {
        if (directory.number() != top.fd.number()) {
            directory.close();
        }
    }

    @Override
    public void close() {
        root.close();
    }
}
