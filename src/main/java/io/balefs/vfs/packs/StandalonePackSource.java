package io.balefs.vfs.packs;

import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.source.PosixSource;
import io.balefs.source.Source;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.StatFs;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * The source of a mount that shows a pack without its originals. It answers from the index of the pack in use.
 *
 * <p>A mount lists and reads its source only when the pack cannot supply a directory or a file. Nothing else has them
 * here, so those calls fail with EIO.
 */
public final class StandalonePackSource implements Source {
    /** A pack never changes, so its timestamps need no time to settle. */
    private static final long ALWAYS_SETTLED = Long.MIN_VALUE;

    private final PosixSource packDirectory;
    private final PackGenerations packs;

    public StandalonePackSource(PosixSource packDirectory, PackGenerations packs) {
        this.packDirectory = packDirectory;
        this.packs = packs;
    }

    @Override
    public String location() {
        return packDirectory.location();
    }

    @Override
    public boolean changesInPlace() {
        return false;
    }

    @Override
    @MayRestart
    public @Nullable Description describe(SourcePath path, boolean sync) throws IOException {
        MountedPack pack = packs.current();
        if (pack == null) {
            throw new ErrnoException(Errno.EIO);
        }
        try {
            PackIndex index = pack.opened().index();
            if (path.isRoot()) {
                return new Description(index.rootAttributes(), Name.EMPTY, ALWAYS_SETTLED);
            }
            PackEntry entry = index.find(path);
            if (entry != null && entry.kind() == PackEntry.Kind.NAME_ONLY) {
                throw new ErrnoException(Errno.EIO); // the packer had to leave this file out
            }
            return entry == null ? null : new Description(entry.attributes(), entry.target(), ALWAYS_SETTLED);
        } catch (PackFormatException e) {
            pack.warn(e);
            throw new ErrnoException(Errno.EIO);
        }
    }

    @Override
    public void list(SourcePath path, Fd.EntryVisitor visitor) throws IOException {
        throw new ErrnoException(Errno.EIO);
    }

    @Override
    public SourceFile openUncached(SourcePath path) throws IOException {
        throw new ErrnoException(Errno.EIO);
    }

    @Override
    public @Nullable SourceFile openForLookup(SourcePath path) {
        return null;
    }

    /**
     * Everything in a pack is open to all who can enter the pack's directory, so the root has that directory's ACL and
     * nothing else has one. The packed timestamps do not show a change of that ACL, so the answer is not cacheable.
     */
    @Override
    @MayRestart
    public AccessAcl accessAcl(SourcePath path, Attributes version) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        return new AccessAcl(path.isRoot() ? packDirectory.root().xattr(Acl.POSIX) : new byte[0], false, false);
    }

    /** A mount asks only about access that the mode bits do not grant, and a pack has nothing else that could. */
    @Override
    public void access(SourcePath path, int mask) throws IOException {
        throw new ErrnoException(Errno.EACCES);
    }

    @Override
    public long birthNanos(SourcePath path) {
        return 0;
    }

    @Override
    public boolean hasStableInodes() {
        return true;
    }

    @Override
    public void expireCachedNames(SourcePath directory) {}

    /** The pack's path is followed when the mount looks for a new manifest; see {@link PackRole.Standalone}. */
    @Override
    public void followPath() {}

    @Override
    @MayRestart
    public StatFs statFs() throws IOException {
        return packDirectory.statFs();
    }
}
