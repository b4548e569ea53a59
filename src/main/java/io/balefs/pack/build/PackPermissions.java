package io.balefs.pack.build;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Who will be able to read a pack, and so what may go into it. They are the users who can list the source's root; or,
 * where the pack cannot be given exactly those, its owner alone.
 */
public final class PackPermissions {
    private static final int UNCHANGED = -1;

    private final Attributes root;
    private final byte[] posixAcl;
    private final Acl readers;
    private final @Nullable String whyPrivate;

    private PackPermissions(Attributes root, byte[] posixAcl, Acl readers, @Nullable String whyPrivate) {
        this.root = root;
        this.posixAcl = posixAcl;
        this.readers = readers;
        this.whyPrivate = whyPrivate;
    }

    /** The audience of a source's pack, if the pack directory can be given it. */
    public static PackPermissions of(PosixSource source, String packPath) throws IOException {
        Attributes root = source.stat(SourcePath.ROOT, true);
        try (SourceFile directory = source.open(SourcePath.ROOT)) {
            byte[] posix = directory.xattr(Acl.POSIX);
            PackPermissions shared = new PackPermissions(
                    root, posix, Acl.of(root, posix, Acl.isOpaque(directory::xattr), Acl.LIST_AND_ENTER), null);
            String guard = Acl.guardAbove(source.location(), packPath);
            return shared.readers.opaque()
                    ? shared.alone("the source has an NFSv4 ACL, which cannot be copied")
                    : guard == null
                            ? shared
                            : shared.alone("the source is under " + guard
                                    + ", which is not open to everyone, and the pack is not");
        }
    }

    /** Whoever can read all the archives: everyone, one group, or only this user. */
    public static PackPermissions ofArchives(List<String> archives, String packPath) throws IOException {
        Set<Integer> groups = new HashSet<>();
        boolean everyone = true;
        boolean group = true;
        for (String archive : archives) {
            try (Fd file = Fd.open(archive, Fd.O_PATH)) {
                Attributes attributes = file.stat();
                byte[] posix = file.xattr(Acl.POSIX);
                Acl acl = Acl.of(attributes, posix, Acl.isOpaque(file::xattr), Acl.READ);
                boolean reachable = Acl.guardAbove(archive, packPath) == null;
                everyone &= reachable && acl.isOpenToAll();
                group &=
                        reachable && posix.length == 0 && !acl.opaque() && Acl.grants(attributes.mode() >> 3, Acl.READ);
                groups.add(attributes.gid());
            }
        }
        int mode = Attributes.DIRECTORY | (everyone ? 0755 : group && groups.size() == 1 ? 0750 : 0700);
        Attributes root = new Attributes(
                mode,
                Host.uid(),
                everyone ? Host.gid() : groups.iterator().next(),
                2,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0,
                0);
        PackPermissions shared =
                new PackPermissions(root, new byte[0], Acl.of(root, new byte[0], false, Acl.LIST_AND_ENTER), null);
        return (mode & 077) != 0 ? shared : shared.alone("the archives are not all open to everyone, or to one group");
    }

    private PackPermissions alone(String why) {
        return new PackPermissions(root, new byte[0], new Acl(Host.uid(), Map.of(), Map.of(), false, false), why);
    }

    /** Gives the pack directory its permissions, and returns the audience that it then has. */
    PackPermissions establish(Fd packDirectory) throws ErrnoException {
        try {
            protect(packDirectory, true);
            return this;
        } catch (ErrnoException e) {
            PackPermissions alone = alone("it cannot be given the source's group or ACL (" + e.getMessage() + ")");
            alone.protect(packDirectory, true);
            return alone;
        }
    }

    /** Changes when the audience does. */
    String digest() {
        if (readers.isOpenToAll() || readers.isOwnerOnly()) {
            return readers.others() ? "everyone" : "owner";
        }
        return Long.toHexString(
                Name.of(new TreeMap<>(readers.users()) + "/" + new TreeMap<>(readers.groups()) + "/" + readers.others())
                        .hash());
    }

    /** Why only the owner can read the pack although others can read the source; null if that is not so. */
    public @Nullable String whyPrivate() {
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
        Acl acl = Acl.of(attributes, posix, Acl.isOpaque(file::xattr), permission);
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
