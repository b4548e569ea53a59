package io.balefs.vfs;

import io.balefs.index.DirectoryRecord;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Warnings;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.read.FileReads;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * POSIX ACLs, for the kernel to enforce. Changing one moves the ctime, so each is fetched once for a version. The pack
 * says which of its files have none.
 */
final class Acls {
    private static final int VERSION_BYTES = Long.BYTES + Integer.BYTES;

    private final Layers layers;
    private final Revalidator revalidator;
    private final FileReads reads;
    private final Invalidations invalidations;
    private final Warnings warnings;

    Acls(Layers layers, Revalidator revalidator, FileReads reads, Invalidations invalidations, Warnings warnings) {
        this.layers = layers;
        this.revalidator = revalidator;
        this.reads = reads;
        this.invalidations = invalidations;
        this.warnings = warnings;
    }

    /** The access ACL in the kernel's form; empty if there is none. EACCES if the source has one that cannot be put so. */
    byte[] of(long id) throws IOException {
        if (layers.source().isGone()) {
            // Everything in a pack is open to all who can enter its directory.
            BlockingPolicy.UNBOUNDED.require();
            return id == Vfs.ROOT ? layers.source().root().xattr(Acl.POSIX) : new byte[0];
        }
        Node node = layers.metadata().node(id);
        if (node instanceof FileNode file
                && file.packed() != null
                && file.packed().plain()) {
            return new byte[0];
        }
        DirectoryRecord record = node instanceof Directory directory ? directory.record : null;
        Attributes attributes = record != null ? record.attributes() : ((FileNode) node).attributes();
        byte[] version = ByteBuffer.allocate(VERSION_BYTES)
                .putLong(attributes.ctime())
                .putInt(attributes.ctimeNsec())
                .array();
        byte[] stored = layers.index().acl(id);
        if (stored != null && Arrays.equals(stored, 0, VERSION_BYTES, version, 0, VERSION_BYTES)) {
            return Arrays.copyOfRange(stored, VERSION_BYTES, stored.length);
        }
        byte[] acl = fetch(node, attributes);
        if (record != null ? record.settled() : ((FileNode) node).isSettled()) {
            layers.index()
                    .putAcl(
                            id,
                            ByteBuffer.allocate(VERSION_BYTES + acl.length)
                                    .put(version)
                                    .put(acl)
                                    .array());
        }
        return acl;
    }

    private byte[] fetch(Node node, Attributes attributes) throws IOException {
        SourcePath path = reads.pathOf(node);
        try (SourceFile file = layers.source().locate(path)) {
            byte[] posix = file.xattr(Acl.POSIX);
            boolean opaque = Acl.isOpaque(file::xattr);
            // One version's mode with another's ACL could let in someone whom neither does.
            Attributes now = file.version(false);
            if (!(attributes.isDirectory()
                    ? now.mode() == attributes.mode() && now.gid() == attributes.gid()
                    : now.sameVersionIgnoringInode(attributes))) {
                throw new ErrnoException(Errno.ESTALE);
            }
            if (opaque) {
                warnings.warn(
                        "acl_unenforceable",
                        path
                                + " has an NFSv4 ACL, which cannot be enforced, so only its owner may use it through this mount");
                throw new ErrnoException(Errno.EACCES);
            }
            return posix;
        } catch (ErrnoException e) {
            if (!e.isAbsent() && !e.is(Errno.ESTALE)) {
                throw e;
            }
        }
        if (node instanceof Directory directory) {
            revalidator.check(directory);
            invalidations.dropAttributes(directory.id);
        } else {
            reads.retire((FileNode) node, false);
        }
        throw new ErrnoException(Errno.ESTALE);
    }
}
