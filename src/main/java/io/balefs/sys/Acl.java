package io.balefs.sys;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Who holds one permission on a file, according to the file's POSIX ACL or, if it has none, its mode.
 *
 * @param users the users that the ACL names, and whether each has the permission; the owner is not among them
 * @param groups the owning group and the groups that the ACL names, and whether each has the permission
 * @param others whether everyone else has the permission
 * @param opaque whether the file has an NFSv4 ACL that may say more than the mode does
 */
public record Acl(
        int owner, Map<Integer, Boolean> users, Map<Integer, Boolean> groups, boolean others, boolean opaque) {
    public static final String POSIX = "system.posix_acl_access";
    public static final String POSIX_DEFAULT = "system.posix_acl_default";
    static final String NFS4 = "system.nfs4_acl";
    static final String GPFS_NFS4 = "system.gpfs_nfs4_acl";
    public static final int READ = 4;
    public static final int LIST_AND_ENTER = 5;

    private static final int ENTER = 1;

    // A POSIX ACL is a u32 version, then entries: u16 tag, u16 permissions, u32 id.
    private static final int FIRST_ENTRY = 4;
    private static final int ENTRY_BYTES = 8;
    private static final short USER_OBJ = 1;
    private static final short USER = 2;
    private static final short GROUP_OBJ = 4;
    private static final short GROUP = 8;
    private static final Set<String> NFS4_MODE_CLASSES = Set.of("OWNER@", "GROUP@", "EVERYONE@");

    /** Reads the extended attributes of one file. An attribute that the file does not have is an empty array. */
    public interface XattrReader {
        byte[] read(String name) throws IOException;
    }

    /**
     * Whether a file has an NFSv4 ACL that may say more than the file's mode does, so that only the source can decide
     * who has access. GPFS before 5.1.7 shows such an ACL only in a private format, which always counts as opaque.
     */
    public static boolean isOpaque(XattrReader file) throws IOException {
        byte[] standard = readNfs4(file, NFS4);
        return standard.length > 0 ? namesAnyone(standard) : readNfs4(file, GPFS_NFS4).length > 0;
    }

    /** GPFS answers EINVAL for both NFSv4 attribute names when the file's ACL is a POSIX one. */
    private static byte[] readNfs4(XattrReader file, String name) throws IOException {
        try {
            return file.read(name);
        } catch (ErrnoException e) {
            if (e.is(Errno.EINVAL)) {
                return new byte[0];
            }
            throw e;
        }
    }

    /** {@code posix} is the value of the attribute {@link #POSIX}, which is empty if the file has no POSIX ACL. */
    public static Acl of(Attributes file, byte[] posix, boolean opaque, int permission) {
        Map<Integer, Boolean> users = new HashMap<>();
        Map<Integer, Boolean> groups = new HashMap<>();
        // With an ACL, the mode's group bits are its mask.
        int mask = file.mode() >> 3;
        if (posix.length == 0) {
            groups.put(file.gid(), grants(mask, permission));
        }
        ByteBuffer entries = ByteBuffer.wrap(posix).order(ByteOrder.LITTLE_ENDIAN);
        for (int at = FIRST_ENTRY; at + ENTRY_BYTES <= posix.length; at += ENTRY_BYTES) {
            boolean granted = grants(entries.getShort(at + 2) & mask, permission);
            switch (entries.getShort(at)) {
                case USER -> users.put(entries.getInt(at + 4), granted);
                case GROUP_OBJ -> groups.merge(file.gid(), granted, Boolean::logicalOr);
                case GROUP -> groups.merge(entries.getInt(at + 4), granted, Boolean::logicalOr);
                default -> {}
            }
        }
        return new Acl(file.uid(), users, groups, grants(file.mode(), permission), opaque);
    }

    public static boolean grants(int bits, int permission) {
        return (bits & permission) == permission;
    }

    /**
     * Whether an NFSv4 ACL names anyone but the owner, the group and everyone, or cannot be parsed. The ACL is in XDR:
     * a count, then for each entry its type, flags, mask and a padded string.
     */
    private static boolean namesAnyone(byte[] nfs4) {
        ByteBuffer in = ByteBuffer.wrap(nfs4);
        try {
            for (int left = in.getInt(); left > 0; left--) {
                int length = in.position(in.position() + 12).getInt();
                if (!NFS4_MODE_CLASSES.contains(new String(nfs4, in.position(), length, UTF_8))) {
                    return true;
                }
                in.position(in.position() + ((length + 3) & ~3));
            }
            return false;
        } catch (BufferUnderflowException | IllegalArgumentException | IndexOutOfBoundsException e) {
            return true;
        }
    }

    /**
     * Turns a directory's POSIX ACL into one that gives {@code permission} to whoever could list and enter the
     * directory, {@code ownerPermission} to the owner, and nothing to anyone else.
     */
    public static byte[] rewrite(byte[] posix, int permission, int ownerPermission) {
        ByteBuffer entries = ByteBuffer.wrap(posix.clone()).order(ByteOrder.LITTLE_ENDIAN);
        for (int at = FIRST_ENTRY; at + ENTRY_BYTES <= posix.length; at += ENTRY_BYTES) {
            int granted = grants(entries.getShort(at + 2), LIST_AND_ENTER) ? permission : 0;
            entries.putShort(at + 2, (short) (entries.getShort(at) == USER_OBJ ? ownerPermission : granted));
        }
        return entries.array();
    }

    public boolean isOpenToAll() {
        return others && !opaque && !users.containsValue(false) && !groups.containsValue(false);
    }

    public boolean isOwnerOnly() {
        return !others && !users.containsValue(true) && !groups.containsValue(true);
    }

    /**
     * Whether every user to whom {@code audience} gives its permission, apart from the owner, is sure to have the
     * permission of this ACL too.
     */
    public boolean includes(Acl audience) {
        if (isOpenToAll() || audience.isOwnerOnly()) {
            return true;
        }
        if (opaque) {
            return false;
        }
        if (users.equals(audience.users) && groups.equals(audience.groups) && others == audience.others) {
            return true;
        }
        if (audience.others || users.containsValue(false)) {
            return false;
        }
        return audience.users.entrySet().stream()
                        .allMatch(
                                user -> !user.getValue() || user.getKey() == owner || users.containsKey(user.getKey()))
                && audience.groups.entrySet().stream()
                        .allMatch(group -> !group.getValue() || groups.getOrDefault(group.getKey(), false));
    }

    /**
     * The nearest directory above {@code sourcePath} that not everyone may enter and that is not also above {@code
     * otherPath}, or null if there is none. Such a directory may be all that keeps people out of the source, and it
     * would not protect a copy at {@code otherPath}.
     */
    public static @Nullable String guardAbove(String sourcePath, String otherPath) {
        for (String path = LocalPaths.parent(sourcePath);
                !LocalPaths.isWithin(otherPath, path);
                path = LocalPaths.parent(path)) {
            boolean open;
            try (Fd directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                open = of(directory.stat(), directory.xattr(POSIX), isOpaque(directory::xattr), ENTER)
                        .isOpenToAll();
            } catch (IOException e) {
                open = false;
            }
            if (!open) {
                return path;
            }
        }
        return null;
    }
}
