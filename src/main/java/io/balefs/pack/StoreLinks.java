package io.balefs.pack;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Credentials;
import io.balefs.sys.EntryCalls;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * The links by which a pack store is searched when a dataset is seen under another path, as in a container. Each is a
 * symlink that is named after the inode number of a source's root: {@code .by-inode/1234 -> ../data/imagenet.balefs}.
 *
 * <p>A link is only a hint, since anyone who can write to the store can make one and two filesystems can use one number.
 * The pack that it leads to is checked like any other.
 */
public final class StoreLinks {
    /** The directory of the links, at the top of the store. */
    public static final String DIRECTORY = ".by-inode";

    private StoreLinks() {}

    static Name nameFor(long rootInode) {
        return Name.of(Long.toUnsignedString(rootInode));
    }

    public static String pathFor(String store, long rootInode) {
        return LocalPaths.join(store, DIRECTORY) + "/" + nameFor(rootInode);
    }

    /** The pack that a link with this target leads to, or null if the target is not a pack's path within the store. */
    public static @Nullable String resolve(String link, String target) throws ErrnoException {
        String links = LocalPaths.parent(link);
        String pack = LocalPaths.lexical(LocalPaths.join(links, target));
        boolean inStore = !target.startsWith("/") && LocalPaths.isWithin(pack, LocalPaths.parent(links));
        return inStore && pack.endsWith(PackNames.SUFFIX) ? pack : null;
    }

    /**
     * Whether a pack was made from a directory that has this inode number too, and is still to be seen on another
     * filesystem. A snapshot or a second image of a dataset can have the very same directories and yet other bytes.
     *
     * @param device the device of the directory that looks for a pack, as {@code source} reports it
     */
    @MayRestart
    public static boolean isOfATwin(Manifest pack, PosixSource source, long inode, int device) throws IOException {
        Manifest.Links links = pack.links();
        // A balefs mount may be this daemon's own, and a lookup below an automounter would start a mount.
        if (links == null
                || MountEntry.holding(links.source())
                        .filter(mount -> mount.isBalefs() || mount.type().equals("autofs"))
                        .isPresent()) {
            return false;
        }
        int home = source.rootAsOpened().device();
        try {
            Attributes packed = source.call(
                    Call.STAT,
                    links.source(),
                    Credentials.OWN,
                    () -> Fd.CWD.stat(Name.of(links.source()), Fd.NOFOLLOW, home));
            return packed.inode() == inode && packed.device() != device;
        } catch (ErrnoException e) {
            return false; // a container does not see the path that was packed
        }
    }

    /** Makes or replaces a link in one step. The target is relative, so that the store too can be seen under any path. */
    static void write(String store, long rootInode, String packWithinStore) throws ErrnoException {
        Name link = Name.of(pathFor(store, rootInode));
        Name temporary = Name.of(link + "." + UUID.randomUUID());
        EntryCalls.symlink(Fd.CWD, temporary, ByteStrings.encode("../" + packWithinStore));
        try {
            Fd.CWD.rename(temporary, link);
        } catch (ErrnoException e) {
            Fd.CWD.unlink(temporary, false);
            throw e;
        }
    }
}
