package io.balefs.cache.disk;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.EntryCalls;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.security.SecureRandom;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The node's cache directory, which is private to one user and shared by that user's mounts. Its subdirectories carry
 * their format's version in their names. Any thread may call, but the objects that use the directory must be closed first.
 *
 * <pre>
 * data-v1/SOURCE-ID.seg   a segment of cached data ({@link Segments})
 * data-v1/catalog         where each record lies ({@link ChunkCatalog})
 * data-v1/lock            the locks between mounts ({@link CacheQuota})
 * data-v1/node-id         what the directory is called in a cluster ({@link #nodeId})
 * data-v1/SOURCE.SUFFIX   the files of {@link #openShared}, such as the one that holds the source's path
 * index-v1/SOURCE-N/      a {@link Slot}, which a mount holds by locking the file "lock" in it
 * </pre>
 */
public final class CacheDirectory implements AutoCloseable {
    static final Name DATA = Name.of("data-v1");
    static final Name INDEXES = Name.of("index-v1");
    static final Name LOCK = Name.of("lock");

    private static final Name NODE_ID = Name.of("node-id");
    private static final Pattern OWN_NAME = Pattern.compile("(data|index)-v\\d+|lost\\+found");
    private static final String PATH_SUFFIX = ".source";
    private static final String OLD_INDEX_EVICTED_SUFFIX = ".evicted";
    private static final int PRIVATE = 0700;
    private static final int MAX_SLOTS = 4096;

    private final String path;
    private final Fd data;
    private final Fd indexes;

    /** A directory for one mount's metadata index and log, held until it is closed. */
    public record Slot(String path, Fd directory, Fd lock) implements AutoCloseable {
        /** The high half of the key of the source whose index this slot holds. */
        public CacheKey source() {
            return new CacheKey(HexFormat.fromHexDigitsToLong(LocalPaths.name(path), 0, 2 * Long.BYTES), 0);
        }

        @Override
        public void close() {
            lock.close();
            directory.close();
        }
    }

    private CacheDirectory(String path, Fd data, Fd indexes) {
        this.path = path;
        this.data = data;
        this.indexes = indexes;
    }

    private static CacheDirectory openIn(String path, Fd root) throws IOException {
        root.chmod(PRIVATE);
        root.mkdir(DATA, PRIVATE);
        root.mkdir(INDEXES, PRIVATE);
        Fd data = root.openDirectory(DATA);
        try {
            return new CacheDirectory(path, data, root.openDirectory(INDEXES));
        } catch (IOException e) {
            data.close();
            throw e;
        }
    }

    /** The first of the usual places that is on a local filesystem and can be written. */
    public static String defaultPath() throws IOException {
        String xdg = Host.variable("XDG_CACHE_HOME");
        String home = Host.variable("HOME");
        List<String> candidates = new ArrayList<>();
        if (xdg != null && xdg.startsWith("/")) {
            candidates.add(xdg + "/balefs");
        } else if (home != null && home.startsWith("/")) {
            candidates.add(home + "/.cache/balefs");
        }
        candidates.add("/var/tmp/" + ownName());
        for (String candidate : candidates) {
            if (isLocalAndWritable(candidate)) {
                return candidate;
            }
        }
        return "/tmp/" + ownName();
    }

    private static boolean isLocalAndWritable(String path) {
        try (Fd directory = Fd.open(path, Fd.O_PATH | Fd.O_DIRECTORY)) {
            directory.access(Name.of("."), 03);
            return !directory.statFs().isRemote();
        } catch (ErrnoException e) {
            return e.is(Errno.ENOENT) && isLocalAndWritable(LocalPaths.parent(path));
        }
    }

    private static String ownName() {
        return "balefs-" + Integer.toUnsignedString(Host.uid());
    }

    /**
     * Opens or creates the directory. A directory that belongs to someone else or holds other things, such as a node's scratch
     * disk, is left as it is, and a private directory inside it is used.
     */
    public static CacheDirectory open(String realPath) throws IOException {
        LocalPaths.createDirectories(realPath, PRIVATE);
        try (Fd given = Fd.open(realPath, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            if (given.stat().uid() == Host.uid() && holdsOnlyCache(given.names())) {
                return openIn(realPath, given);
            }
            String inner = LocalPaths.join(realPath, ownName());
            given.mkdir(Name.of(ownName()), PRIVATE);
            try (Fd own = given.openDirectory(Name.of(ownName()))) {
                if (own.stat().uid() != Host.uid()) {
                    throw new UserError("cache directory " + inner + " belongs to another user; choose another with"
                            + " --cache-dir");
                }
                return openIn(inner, own);
            }
        }
    }

    /** As {@link #open}, but returns null in place of creating a cache directory. */
    public static @Nullable CacheDirectory openIfPresent(String realPath) throws IOException {
        try (Fd given = Fd.open(realPath, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            List<Name> names = given.names();
            if (names.contains(INDEXES) && given.stat().uid() != Host.uid() && !names.contains(Name.of(ownName()))) {
                throw new UserError("cache directory " + realPath + " belongs to another user; run this as that user");
            }
            return names.contains(INDEXES) || names.contains(Name.of(ownName())) ? open(realPath) : null;
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOENT)) {
                return null;
            }
            throw e;
        }
    }

    private static boolean holdsOnlyCache(List<Name> names) {
        return names.contains(INDEXES)
                || names.stream()
                        .allMatch(name -> OWN_NAME.matcher(name.toString()).matches());
    }

    public String path() {
        return path;
    }

    public boolean isRemote() throws IOException {
        return data.statFs().isRemote();
    }

    /** Takes the first of this source's slots that no other mount holds. */
    public Slot claimSlot(CacheKey source) throws IOException {
        for (int i = 0; i < MAX_SLOTS; i++) {
            Name name = Name.of(source.hex() + "-" + i);
            indexes.mkdir(name, PRIVATE);
            Slot slot = tryClaim(name);
            if (slot != null) {
                return slot;
            }
        }
        throw new UserError(MAX_SLOTS + " mounts of this source already use " + path + "; give --cache-dir another");
    }

    /** The slot of a daemon that has ended, whose lock was kept for its successor. */
    public Slot resumeSlot(Name name, Fd lock) throws IOException {
        indexes.mkdir(name, PRIVATE);
        return new Slot(path + "/" + INDEXES + "/" + name, indexes.openDirectory(name), lock);
    }

    /** Whether {@link #openShared} has made this file before. */
    public boolean hasShared(CacheKey subject, String suffix) {
        return LocalPaths.exists(LocalPaths.join(data.procPath(), subject.hex() + suffix));
    }

    /** Opens or creates a file that all mounts with this cache directory share, and that is never evicted. */
    public Fd openShared(CacheKey subject, String suffix) throws ErrnoException {
        return data.open(Name.of(subject.hex() + suffix), Fd.O_RDWR | Fd.O_CREAT | Fd.O_NOFOLLOW, 0600);
    }

    /** Records which path a source's key stands for. All mounts of the source write the same bytes, so none takes a lock. */
    public void recordPath(CacheKey source, String sourcePath) throws IOException {
        if (!sourcePath.equals(recordedPath(source))) {
            try (Fd file = openShared(source, PATH_SUFFIX)) {
                FdStreams.output(file).write(ByteStrings.encode(sourcePath + '\0'));
            }
        }
    }

    /** The path that {@link #recordPath} was given, or null. A record that lacks its final NUL was cut short. */
    @Nullable
    String recordedPath(CacheKey source) throws IOException {
        if (!hasShared(source, PATH_SUFFIX)) {
            return null;
        }
        String record = FdStreams.readText(LocalPaths.join(data.procPath(), source.hex() + PATH_SUFFIX));
        return record.startsWith("/") && record.endsWith("\0") ? record.substring(0, record.indexOf('\0')) : null;
    }

    /**
     * A random number that stands for this cache directory in a cluster, and is made at the first call. It is the text of a
     * symlink, because that appears whole, and only one of two mounts that start together can make it.
     */
    public long nodeId() throws ErrnoException {
        try {
            EntryCalls.symlink(
                    data,
                    NODE_ID,
                    HexFormat.of().toHexDigits(new SecureRandom().nextLong()).getBytes(US_ASCII));
        } catch (ErrnoException e) {
            if (!e.is(Errno.EEXIST)) {
                throw e;
            }
        }
        return CacheKey.NONE.with(data.readlink(NODE_ID)).high();
    }

    /** Notes that an index of an earlier release is being evicted. The first releases recorded changes only there. */
    void noteOldIndexEvicted(CacheKey source) throws ErrnoException {
        openShared(source, OLD_INDEX_EVICTED_SUFFIX).close();
    }

    public boolean wasOldIndexEvicted(CacheKey source) {
        return hasShared(source, OLD_INDEX_EVICTED_SUFFIX);
    }

    Fd openLockFile() throws ErrnoException {
        return data.open(LOCK, Fd.O_RDWR | Fd.O_CREAT, 0600);
    }

    /** Deletes the index in a slot that no mount holds. Returns false if a mount holds the slot. */
    boolean emptyIfIdle(Name name) throws IOException {
        try (Slot slot = tryClaim(name)) {
            if (slot == null) {
                return false;
            }
            for (Name inside : slot.directory.names()) {
                if (!inside.equals(LOCK)) {
                    slot.directory.remove(inside);
                }
            }
            return true;
        }
    }

    boolean isHeld(Name slot) throws IOException {
        try (Slot free = tryClaim(slot)) {
            return free == null;
        } catch (ErrnoException e) {
            return false; // the slot has just been removed, or is not a directory
        }
    }

    /** Takes a slot, or returns null if a mount holds it. */
    @Nullable
    Slot tryClaim(Name name) throws IOException {
        Fd directory = indexes.openDirectory(name);
        Slot slot;
        try {
            slot = new Slot(
                    path + "/" + INDEXES + "/" + name, directory, directory.open(LOCK, Fd.O_RDWR | Fd.O_CREAT, 0600));
        } catch (ErrnoException e) {
            directory.close();
            throw e;
        }
        if (slot.lock.tryLock()) {
            return slot;
        }
        slot.close();
        return null;
    }

    Fd data() {
        return data;
    }

    Fd indexes() {
        return indexes;
    }

    @Override
    public void close() {
        data.close();
        indexes.close();
    }
}
