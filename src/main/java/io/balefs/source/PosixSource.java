package io.balefs.source;

import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.IoAction;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.sys.StatFs;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/**
 * A directory tree on the shared filesystem. It is reached from a descriptor of its root, so that a mount can cover its
 * path. Paths are walked one name at a time: no symlink is followed, and depth has no limit. Beyond the calls of {@link
 * Source}, this class has those that the packer and a writable mount need.
 *
 * <p>Any thread may call, also during {@link #close}: a running call keeps the root open, and a later call gets EBADF.
 */
public final class PosixSource implements Source, AutoCloseable {
    private static final Name DOT = Name.of(".");

    private static final int O_NOCTTY = 0400;

    /** O_NONBLOCK keeps the open from waiting if the name has become a FIFO since it was looked up. */
    private static final int READ_FLAGS = Fd.O_RDONLY | Fd.O_NOFOLLOW | Fd.O_NONBLOCK | O_NOCTTY;

    private final String location;
    private final SourceMetrics metrics;
    private final CurrentRoot root;

    /** Something done with a name in a directory. */
    public interface At<T> {
        T apply(Fd directory, Name name) throws IOException;
    }

    private interface NameOperation<T> {
        T apply(SourceRoot root, Fd directory, Name name) throws IOException;
    }

    private PosixSource(String location, SourceRoot root, SourceMetrics metrics) {
        this.location = location;
        this.root = new CurrentRoot(root);
        this.metrics = metrics;
    }

    /** Opens a directory that this user can list and enter. */
    @MayRestart
    public static PosixSource open(String realPath, SourceMetrics metrics) throws IOException {
        return open(realPath, realPath, metrics);
    }

    /** Opens the directory through {@code openPath}, as when a mount covers its real path. */
    @MayRestart
    public static PosixSource open(String realPath, String openPath, SourceMetrics metrics) throws IOException {
        return new PosixSource(realPath, SourceRoot.open(openPath, metrics), metrics);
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

    /** Makes this source open its path again after errors that suggest a dead root, and in {@link #followPath()}. */
    public void follow(RootListener listener) {

        root.follow(new RootReopener(location, metrics, listener, root.peek()));
    }

    @Override
    @MayRestart
    public void followPath() throws IOException {
        root.followPath();
    }

    /** The root's real path when it was opened. */
    @Override
    public String location() {
        return location;
    }

    @Override
    public boolean changesInPlace() {
        return true;
    }

    public boolean isSameAs(PosixSource other) {
        return root.peek().isSameDirectory(other.root.peek().attributes);
    }

    /** The root's attributes when it was opened. */
    public Attributes rootAsOpened() {
        return root.peek().attributes;
    }

    /**
     * The root's descriptor, to hand to a process that will need to reach the source. It changes when the path is
     * followed.
     */
    public Fd root() {
        return root.peek().fd;
    }

    @Override
    @MayRestart
    public boolean hasStableInodes() throws IOException {
        return root.run(current -> current.filesystem(metrics)).hasStableInodes();
    }

    /** An NFS client keeps a name, or a miss, until it has seen the directory change (nfs_check_verifier). */
    @Override
    @MayRestart
    public void expireCachedNames(SourcePath directory) throws IOException {
        if (root.run(current -> current.filesystem(metrics)).isNfs()) {
            describe(directory, true);
        }
    }

    public SourceMetrics metrics() {
        return metrics;
    }

    /** With {@code sync}, the answer comes from the server and not from the client's attribute cache. */
    @MayRestart
    public Attributes stat(SourcePath path, boolean sync) throws IOException {
        int flags = Fd.NOFOLLOW | (sync ? Fd.FORCE_SYNC : 0);
        return at(
                Call.STAT,
                path,
                (current, directory, name) -> directory.stat(name, flags, current.attributes.device()));
    }

    @Override
    @MayRestart
    public @Nullable Description describe(SourcePath path, boolean sync) throws IOException {
        return describe(path, () -> stat(path, sync));
    }

    /**
     * NFS and FUSE clients look up a name that they have not cached, and the reply has the attributes. AT_STATX_FORCE_SYNC
     * would make them ask for the same attributes in a second request.
     */
    @Override
    @MayRestart
    public @Nullable Description describeCurrent(SourcePath path) throws IOException {
        StatFs filesystem = root.run(current -> current.filesystem(metrics));
        if (path.isRoot() || !(filesystem.isNfs() || filesystem.isFuse())) {
            return describe(path, true);
        }
        return describe(
                path,
                () -> at(
                        Call.STAT,
                        path,
                        (current, directory, name) -> statCurrent(directory, name, current.attributes.device())));
    }

    /**
     * The kernel can call a name uncached and yet resolve it without the server, as FUSE does for a name that came with a
     * listing (FUSE_I_INIT_RDPLUS). A thread that has asked a server has given up its processor, so that is required too.
     */
    private static Attributes statCurrent(Fd directory, Name name, int device) throws ErrnoException {
        if (needsLookup(directory, name)) {
            long switches = Host.threadSwitches();
            Attributes found = directory.stat(name, Fd.NOFOLLOW, device);
            if (Host.threadSwitches() != switches) {
                return found;
            }
        }
        return directory.stat(name, Fd.NOFOLLOW | Fd.FORCE_SYNC, device);
    }

    /**
     * A name also counts as uncached while its directory's attributes have expired (nfs_check_verifier, fuse_permission),
     * and then no lookup need follow. So the question is asked again once those attributes are current.
     */
    private static boolean needsLookup(Fd directory, Name name) throws ErrnoException {
        if (!directory.isUncached(name)) {
            return false;
        }
        directory.stat(DOT, Fd.NOFOLLOW, 0);
        return directory.isUncached(name);
    }

    private @Nullable Description describe(SourcePath path, IoSupplier<Attributes> stat) throws IOException {
        try {
            Attributes attributes = stat.run();
            Name linkTarget = attributes.isSymlink() ? new Name(readlink(path)) : Name.EMPTY;
            return new Description(attributes, linkTarget, attributes.settlesAtEpochMillis());
        } catch (ErrnoException e) {
            if (e.isAbsent()) {
                return null;
            }
            throw e;
        }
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
        return root.run(current -> walk(current, path, (same, directory, name) -> operation.apply(directory, name)));
    }

    @MayRestart
    public byte[] readlink(SourcePath path) throws IOException {
        return at(Call.READLINK, path, (current, directory, name) -> directory.readlink(name));
    }

    @Override
    @MayRestart
    public void list(SourcePath path, Fd.EntryVisitor visitor) throws IOException {
        at(Call.LIST, path, (current, parent, name) -> {
            try (Fd directory = parent.openDirectory(path.isRoot() ? DOT : name)) {
                directory.list(visitor);
            }
            return path;
        });
    }

    @Override
    @MayRestart
    public void access(SourcePath path, int mask) throws IOException {
        at(Call.ACCESS, path, (current, directory, name) -> {
            directory.access(path.isRoot() ? DOT : name, mask);
            return path;
        });
    }

    @Override
    @MayRestart
    public StatFs statFs() throws IOException {
        return root.runRetryingStale(current -> metrics.measure(Call.STATFS, SourcePath.ROOT, current.fd::statFs));
    }

    /** Opens a file, or a directory to ask for its ACL. */
    @MayRestart
    public SourceFile open(SourcePath path) throws IOException {
        return open(path, 0);
    }

    private SourceFile open(SourcePath path, int directFlag) throws IOException {
        boolean stableInodes = hasStableInodes();
        return at(Call.OPEN, path, (current, directory, name) -> {
            Fd file = directory.open(path.isRoot() ? DOT : name, READ_FLAGS | directFlag, 0);
            try {
                // Lustre takes O_NONBLOCK to mean that a read must not wait for a lock, and would answer EAGAIN.
                file.setStatusFlags(directFlag);
            } catch (ErrnoException e) {
                file.close();
                throw e;
            }
            return new SourceFile(file, path, current.attributes.device(), directFlag != 0, stableInodes, metrics);
        });
    }

    /** Opens a file with O_PATH, which needs no permission to read the file, to ask for its version and its ACL. */
    @MayRestart
    public SourceFile locate(SourcePath path) throws IOException {
        boolean stableInodes = hasStableInodes();
        return at(
                Call.STAT,
                path,
                (current, directory, name) -> new SourceFile(
                        openPathOnly(path, directory, name),
                        path,
                        current.attributes.device(),
                        false,
                        stableInodes,
                        metrics));
    }

    /**
     * Opens a file whose data the caller will cache. Data from a remote source is about to be cached twice on this
     * node, so where the source allows, O_DIRECT keeps the client from making a third copy.
     */
    @Override
    @MayRestart
    public SourceFile openUncached(SourcePath path) throws IOException {
        if (root.peek().refusesDirectReads()
                || !root.run(current -> current.filesystem(metrics)).isRemote()) {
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
                root.peek().noteRefusedDirectRead();
            }
            return file;
        } catch (IOException e) {
            file.close();
            throw e;
        }
    }

    @Override
    @MayRestart
    public @Nullable SourceFile openForLookup(SourcePath path) throws IOException {
        try {
            return openUncached(path);
        } catch (ErrnoException e) {
            if (SourceErrors.isFaultOtherThanStale(e)) {
                throw e;
            }
            return null; // a stat can answer for a file that is missing or may not be read
        }
    }

    @Override
    @MayRestart
    public AccessAcl accessAcl(SourcePath path, Attributes version) throws IOException {
        try (SourceFile file = locate(path)) {
            AccessAcl acl = new AccessAcl(file.xattr(Acl.POSIX), Acl.isOpaque(file::xattr), true);
            // One version's mode with another version's ACL could let in someone whom neither version does.
            Attributes now = file.version(false);
            boolean same = version.isDirectory()
                    ? now.mode() == version.mode() && now.gid() == version.gid()
                    : now.sameVersionIgnoringInode(version);
            if (!same) {
                throw new ErrnoException(Errno.ESTALE);
            }
            return acl;
        }
    }

    @Override
    @MayRestart
    public long birthNanos(SourcePath path) throws IOException {
        try (SourceFile file = locate(path)) {
            return file.birthNanos();
        }
    }

    /** Makes a call on descriptors of this source, for a user. A fault is logged with the path of {@code subject}. */
    @MayRestart
    public <T> T call(Call kind, Object subject, Credentials user, IoSupplier<T> work) throws IOException {
        return metrics.measure(kind, subject, () -> user.run(work));
    }

    @MayRestart
    public void run(Call kind, Object subject, Credentials user, IoAction action) throws IOException {
        call(kind, subject, user, () -> {
            action.run();
            return kind;
        });
    }

    /** An O_PATH descriptor of whatever is at a path, reached with the user's own rights. */
    @MayRestart
    public Fd openPathFd(SourcePath path, Credentials user) throws IOException {
        return root.runRetryingStale(current -> call(
                Call.STAT,
                path,
                user,
                () -> walk(current, path, (same, directory, name) -> openPathOnly(path, directory, name))));
    }

    /**
     * The attributes of a name in one of this source's directories, or with {@link Fd#SELF} of the descriptor's file.
     */
    @MayRestart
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
    @MayRestart
    public Attributes version(Fd file, int flags, Credentials user) throws IOException {
        IoSupplier<Attributes> work = () -> file.version(flags, device());
        return flags == Fd.DONT_SYNC ? user.run(work) : call(Call.STAT, file, user, work);
    }

    private int device() {
        return root.peek().attributes.device();
    }

    private static Fd openPathOnly(SourcePath path, Fd directory, Name name) throws ErrnoException {
        return directory.open(path.isRoot() ? DOT : name, Fd.O_PATH | Fd.O_NOFOLLOW, 0);
    }

    private <T> T at(Call call, SourcePath path, NameOperation<T> operation) throws IOException {

        return root.runRetryingStale(current -> metrics.measure(call, path, () -> walk(current, path, operation)));
    }

    /**
     * Runs an operation on a path's last name. For the root, the operation gets the root's descriptor and
     * {@link Fd#SELF}.
     */
    private static <T> T walk(SourceRoot current, SourcePath path, NameOperation<T> operation) throws IOException {
        Deque<Name> above = path.names();
        above.pollLast();
        Fd directory = current.fd;
        try {
            for (Name name : above) {
                Fd next = directory.open(name, SourceRoot.WALK_FLAGS, 0);
                closeUnlessRoot(current, directory);
                directory = next;
            }
            return operation.apply(current, directory, path.isRoot() ? Fd.SELF : path.name());
        } finally {
            closeUnlessRoot(current, directory);
        }
    }

    private static void closeUnlessRoot(SourceRoot current, Fd directory) {
        if (directory.number() != current.fd.number()) {
            directory.close();
        }
    }

    @Override
    public void close() {
        root.close();
    }
}
