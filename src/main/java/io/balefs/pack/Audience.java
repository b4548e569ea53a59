package io.balefs.pack;

import io.balefs.source.Source;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import java.io.IOException;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Who will be able to read a pack, and so what may go into it. They are the users who can list the source's root; or,
 * where the pack cannot be given exactly those, its owner alone.
 */
public final class Audience {
    private static final int UNCHANGED = -1;

    private final Attributes root;
    private final byte[] posixAcl;
    private final Acl readers;
    private final @Nullable String whyPrivate;

    private Audience(Attributes root, byte[] posixAcl, Acl readers, @Nullable String whyPrivate) {
        this.root = root;
        this.posixAcl = posixAcl;
        this.readers = readers;
        this.whyPrivate = whyPrivate;
    }

    /** Decides the audience and gives the pack directory its permissions. */
    static Audience establish(Source source, Fd packDirectory, String packPath) throws IOException {
        Attributes root = source.stat(SourcePath.ROOT, true);
        Audience shared;
        try (SourceFile directory = source.open(SourcePath.ROOT)) {
            byte[] posix = directory.xattr(Acl.POSIX);
            shared =
                    new Audience(root, posix, Acl.of(root, posix, directory.xattr(Acl.NFS4), Acl.LIST_AND_ENTER), null);
        }
        String guard = guardAbove(source.location(), packPath);
        String why = shared.readers.opaque()
                ? "the source has an NFSv4 ACL, which cannot be copied"
                : guard == null
                        ? null
                        : "the source is under " + guard + ", which is not open to everyone, and the pack is not";
        if (why == null) {
            try {
                shared.protect(packDirectory, true);
                return shared;
            } catch (ErrnoException e) {
                why = "it cannot be given the source's group or ACL (" + e.getMessage() + ")";
            }
        }
        Audience alone = new Audience(root, new byte[0], new Acl(Host.uid(), Map.of(), Map.of(), false, false), why);
        alone.protect(packDirectory, true);
        return alone;
    }

    /** A directory above the source, but not above another place, may be all that keeps people out. Null if there is none. */
    public static @Nullable String guardAbove(String sourcePath, String otherPath) {
        for (String path = LocalPaths.parent(sourcePath);
                !LocalPaths.isWithin(otherPath, path);
                path = LocalPaths.parent(path)) {
            boolean open;
            try (Fd directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                open = Acl.of(directory.stat(), directory.xattr(Acl.POSIX), directory.xattr(Acl.NFS4), 1)
                        .isOpenToAll();
            } catch (ErrnoException e) {
                open = false;
            }
            if (!open) {
                return path;
            }
        }
        return null;
    }

    /** Why only the owner can read the pack although others can read the source; null if that is not so. */
    @Nullable
    String whyPrivate() {
        return whyPrivate;
    }

    /** What the audience may do with a file. */
    enum Access {
        /** Some of them cannot read it, or list and enter it. */
        RESTRICTED,
        OPEN,
        /** Open, and known to have no ACL. */
        PLAIN
    }

    Access access(Attributes attributes, SourceFile file) throws IOException {
        boolean givenAway = newOwner() != UNCHANGED;
        if (readers.isOwnerOnly() && (!givenAway || attributes.uid() == root.uid())) {
            return Access.OPEN;
        }
        int permission = attributes.isDirectory() ? Acl.LIST_AND_ENTER : Acl.READ;
        byte[] posix = file.xattr(Acl.POSIX);
        Acl acl = Acl.of(attributes, posix, file.xattr(Acl.NFS4), permission);
        boolean open = givenAway ? acl.isOpenToAll() : acl.includes(readers);
        return !open ? Access.RESTRICTED : posix.length == 0 && !acl.opaque() ? Access.PLAIN : Access.OPEN;
    }

    /** Root gives the pack of a private dataset to its owner, who could not use it otherwise. */
    private int newOwner() {
        return whyPrivate == null && readers.isOwnerOnly() && root.uid() != 0 && Host.uid() == 0
                ? root.uid()
                : UNCHANGED;
    }

    /** Sets the owner, group, mode and ACL of the pack directory or of a file in it. */
    void protect(Fd file, boolean directory) throws ErrnoException {
        int permission = directory ? Acl.LIST_AND_ENTER : Acl.READ;
        int ownerPermission = permission | 2;
        int mode = ownerPermission << 6;
        if (!readers.isOwnerOnly()) {
            mode |= (Acl.grants(root.mode() >> 3, Acl.LIST_AND_ENTER) ? permission << 3 : 0)
                    | (readers.others() ? permission : 0);
        }
        if (file.stat().gid() != root.gid() || newOwner() != UNCHANGED) {
            try {
                file.chown(newOwner(), root.gid());
            } catch (ErrnoException e) {
                // The group does not matter if it has what everyone else has.
                if (!readers.isOpenToAll() && !readers.isOwnerOnly()) {
                    throw e;
                }
            }
        }
        if (directory) {
            file.setXattr(Acl.POSIX_DEFAULT, new byte[0]);
        }
        file.setXattr(Acl.POSIX, Acl.rewrite(posixAcl, permission, ownerPermission));
        file.chmod(mode);
    }
}
