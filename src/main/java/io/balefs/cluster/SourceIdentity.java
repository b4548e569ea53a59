package io.balefs.cluster;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import java.util.Optional;

/**
 * Works out a number for a source that is the same on every node, wherever each has mounted the source. Only mounts with the
 * same number form a group.
 *
 * <p>The number is a hash of the source's path on its server, and of its inode number. The inode number alone would not tell
 * a dataset from a snapshot of it, whose members would go on confirming old versions. The server's name is left out, because
 * nodes often reach one filesystem at different addresses.
 */
final class SourceIdentity {
    private SourceIdentity() {}

    /** {@code inode} is 0 if the filesystem makes its inode numbers up. */
    static long of(String location, Optional<MountEntry> mount, long inode) {
        return CacheKey.NONE
                .with(
                        ByteStrings.encode(mount.map(entry -> pathOnServer(location, entry))
                                .orElse(location)),
                        inode)
                .high();
    }

    /** The path that NFS or Lustre names after the server, or else the filesystem's name; then the bind-mounted part and the rest. */
    static String pathOnServer(String location, MountEntry mount) {
        int export = mount.source().indexOf(":/");
        String exported = export < 0
                ? mount.source().substring(mount.source().lastIndexOf('/') + 1)
                : mount.source().substring(export + 1);
        return String.join(
                "/",
                ByteStrings.split(
                        exported + "/" + mount.root() + "/" + LocalPaths.relative(location, mount.mountPoint()), '/'));
    }
}
