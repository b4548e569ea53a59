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
 * Who will be able to read a pack, and therefore what may go into it. Those users are the pack's <em>audience</em>.
 * They are the users who can list the source's root or, where the pack cannot be given exactly those users, its owner
 * alone. A file goes into the pack only if the whole audience can read it on the source. The object is immutable.
 */
public final class PackPermissions {
    /** The uid that tells chown to leave the owner as it is. */
    private static final int KEEP_OWNER = -1;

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

    /** The permissions for a source's pack. {@link #applyToPackDirectory} may have to narrow them. */
    public static PackPermissions of(PosixSource source, String packPath) throws IOException {
        Attributes root = source.stat(SourcePath.ROOT, true);
        try (SourceFile directory = source.open(SourcePath.ROOT)) {
            byte[] posix = directory.xattr(Acl.POSIX);
            PackPermissions shared = new PackPermissions(
                    root, posix, Acl.of(root, posix, Acl.isOpaque(directory::xattr), Acl.LIST_AND_ENTER), null);
            String closedAncestor = Acl.guardAbove(source.location(), packPath);
            return shared.readers.opaque()
                    ? shared.ownerOnly("the source has an NFSv4 ACL, which cannot be copied")
                    : closedAncestor == null
                            ? shared
                            : shared.ownerOnly("the source is under " + closedAncestor
                                    + ", which is not open to everyone, and the pack is not");
        }
    }

    /**
     * The permissions for a pack of archives. Its audience is whoever can read all the archives: everyone, one group,
     * or only this user.
     */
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
        Attributes root = Attributes.builder()
                .mode(mode)
                .owner(Host.uid(), everyone ? Host.gid() : groups.iterator().next())
                .links(2)
                .build();
        PackPermissions shared =
                new PackPermissions(root, new byte[0], Acl.of(root, new byte[0], false, Acl.LIST_AND_ENTER), null);
        return (mode & 077) != 0
                ? shared
                : shared.ownerOnly("the archives are not all open to everyone, or to one group");
    }

    /** The permissions for a pack of an archive that came through a pipe, which does not show who may read the archive. */
    public static PackPermissions ofPipe() {
        Attributes root = Attributes.builder()
                .mode(Attributes.DIRECTORY | 0700)
                .owner(Host.uid(), Host.gid())
                .links(2)
                .build();
        return new PackPermissions(
                root,
                new byte[0],
                new Acl(Host.uid(), Map.of(), Map.of(), false, false),
                "a pipe does not show who may read the archive (chmod -R go+rX opens the pack to everyone)");
    }

    private PackPermissions ownerOnly(String why) {
        return new PackPermissions(root, new byte[0], new Acl(Host.uid(), Map.of(), Map.of(), false, false), why);
    }

    /**
     * Gives the pack directory these permissions or, if that fails, makes it private. Returns the permissions that it
     * got.
     */
    PackPermissions applyToPackDirectory(Fd packDirectory) throws ErrnoException {
        try {
            applyTo(packDirectory, true);
            return this;
        } catch (ErrnoException e) {
            PackPermissions ownerOnly =
                    ownerOnly("it cannot be given the source's group or ACL (" + e.getMessage() + ")");
            ownerOnly.applyTo(packDirectory, true);
            return ownerOnly;
        }
    }

    /** A digest of the audience, for the manifest. It changes when the audience does. */
    String audience() {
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
        /** Some of the audience cannot read the file, or cannot list and enter the directory. */
        RESTRICTED,
        OPEN,
        /** Open to the whole audience, and known to have no ACL. */
        OPEN_WITHOUT_ACL
    }

    Access access(Attributes attributes, SourceFile file) throws IOException {
        boolean changesOwner = newOwner() != KEEP_OWNER;
        if (readers.isOwnerOnly() && (!changesOwner || attributes.uid() == root.uid())) {
            return Access.OPEN;
        }
        int permission = attributes.isDirectory() ? Acl.LIST_AND_ENTER : Acl.READ;
        byte[] posix = file.xattr(Acl.POSIX);
        Acl acl = Acl.of(attributes, posix, Acl.isOpaque(file::xattr), permission);
        boolean open = changesOwner ? acl.isOpenToAll() : acl.includes(readers);
        return !open ? Access.RESTRICTED : posix.length == 0 && !acl.opaque() ? Access.OPEN_WITHOUT_ACL : Access.OPEN;
    }

    /**
     * The uid to give the pack, or {@link #KEEP_OWNER}. Root gives the pack of a private dataset to the dataset's
     * owner, who could not use it otherwise.
     */
    private int newOwner() {
        return whyPrivate == null && readers.isOwnerOnly() && root.uid() != 0 && Host.uid() == 0
                ? root.uid()
                : KEEP_OWNER;
    }

    /** Sets the owner, group, mode and ACL of the pack directory or of a file in it. */
    void applyTo(Fd file, boolean directory) throws ErrnoException {
        int permission = directory ? Acl.LIST_AND_ENTER : Acl.READ;
        int ownerPermission = permission | 2;
        int mode = ownerPermission << 6;
        if (!readers.isOwnerOnly()) {
            mode |= (Acl.grants(root.mode() >> 3, Acl.LIST_AND_ENTER) ? permission << 3 : 0)
                    | (readers.others() ? permission : 0);
        }
        if (file.stat().gid() != root.gid() || newOwner() != KEEP_OWNER) {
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
