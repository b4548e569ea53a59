package io.balefs.pack.build;

import io.balefs.pack.IndexSample;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackReader;
import io.balefs.pack.VerifiedContents;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a mistyped SOURCE from replacing a pack that other jobs use. That check runs before the packer changes anything
 * in the pack directory.
 *
 * <p>A source is the pack's own tree, or a copy of it, when at least half of a sample of the pack's files are at the
 * same paths with the same bytes. Names alone would not tell siblings such as {@code train} and {@code val} apart, and
 * inode numbers and times do not survive a copy.
 */
final class SourceCheck {
    private static final int SAMPLED_FILES = 64;
    private static final long COMPARED_BYTES = 1 << 20;

    /** A complete pack that would lose nine tenths of its files may be all that is left of them. */
    private static final int SUSPICIOUS_LOSS_FACTOR = 10;

    private final PosixSource source;
    private final PackReader files;
    private final PackIndex index;

    private SourceCheck(PosixSource source, PackReader files, PackIndex index) {
        this.source = source;
        this.files = files;
        this.index = index;
    }

    /**
     * Fails if the pack was made from another tree. Without {@code rebind} a source may have changed completely, so the
     * source is checked only when the directory that the pack was made from still lies beside the pack.
     */
    static void requireOwnTree(PosixSource source, String packPath, boolean rebind) throws IOException {
        if (!LocalPaths.exists(packPath) || (!rebind && packPath.equals(PackNames.defaultPath(source.location())))) {
            return;
        }
        try (PackDirectory directory = PackDirectory.open(packPath, source.metrics());
                OpenFileCache open = new OpenFileCache()) {
            Manifest manifest = directory.current();
            // A pack of archives has no source, and the packer refuses to replace it in any case.
            if (manifest == null || manifest.isFromArchives()) {
                return;
            }
            PackReader files = directory.reader(manifest, open);
            SourceCheck check = new SourceCheck(source, files, PackIndex.open(files));
            if (rebind || check.belongsToNeighbour(packPath)) {
                check.requireMostFiles(packPath);
            }
        } catch (PackFormatException e) {
            // No mount can use a pack with a damaged index, and the packer is about to rebuild it.
        }
    }

    /** Fails if the crawl has found so few files that the source may have been purged. */
    static void refuseSuspiciousLoss(@Nullable Manifest base, PreviousPack previous, PackProgress progress)
            throws UserError {
        if ((base == null || base.complete())
                && progress.leftOut().count(PackProgress.Reason.EXCLUDED) == 0
                && progress.found() * SUSPICIOUS_LOSS_FACTOR < previous.baseFiles()) {
            throw new UserError("the source has " + HumanFormat.count(progress.found()) + " of the pack's "
                    + HumanFormat.count(previous.baseFiles())
                    + " files left, so the pack may be their only copy; replace it with --full");
        }
    }

    /** Whether the pack is DIR.balefs, and DIR is still the directory that was packed and is not this source. */
    private boolean belongsToNeighbour(String packPath) throws IOException {
        if (!packPath.endsWith(PackNames.SUFFIX)) {
            return false;
        }
        String neighbour = packPath.substring(0, packPath.length() - PackNames.SUFFIX.length());
        long packedInode = index.self(PackEntry.ROOT_DIRECTORY).attributes().inode();
        return LocalPaths.exists(neighbour)
                && Fd.CWD.stat(Name.of(neighbour), Fd.FOLLOW, 0).inode() == packedInode
                && !LocalPaths.real(neighbour).equals(source.location());
    }

    private void requireMostFiles(String packPath) throws IOException {
        List<PackEntry> sample = IndexSample.of(
                index,
                SAMPLED_FILES,
                entry -> entry.attributes().isRegular() && entry.attributes().size() > 0);
        if (sample.isEmpty()) {
            // Empty files, links and directories are weak evidence, but here they are all there is.
            sample = IndexSample.of(
                    index,
                    SAMPLED_FILES,
                    entry -> entry.kind() != PackEntry.Kind.SELF && entry.kind() != PackEntry.Kind.NAME_ONLY);
        }
        int same = 0;
        for (PackEntry entry : sample) {
            if (isInSource(entry)) {
                same++;
            }
        }
        if (2 * same < sample.size()) {
            throw new UserError(source.location() + " is not the tree that " + packPath + " was made from: it has "
                    + same + " of " + HumanFormat.count(sample.size(), "sampled file", "sampled files")
                    + " at the same path with the same bytes. Give the packed directory or its copy, or replace the"
                    + " pack with --full.");
        }
    }

    private boolean isInSource(PackEntry entry) throws IOException {
        SourcePath path = index.pathOf(entry);
        Attributes packed = entry.attributes();
        try {
            Attributes now = source.stat(path, false);
            return now.type() == packed.type()
                    && (!packed.isRegular() || now.size() == packed.size())
                    && (!entry.isPacked() || startsLikePacked(path, entry));
        } catch (ErrnoException e) {
            // A path that this user may not read says nothing against the tree. Other errors end the run.
            return Omissions.reasonFor(e, source, path) == PackProgress.Reason.UNREADABLE;
        }
    }

    private boolean startsLikePacked(SourcePath path, PackEntry entry) throws IOException {
        try (SourceFile file = source.open(path)) {
            return VerifiedContents.matches(
                    files,
                    entry,
                    file,
                    Math.min(COMPARED_BYTES, entry.attributes().size()));
        } catch (PackFormatException e) {
            return true; // with the shard damaged, the path and the size have to do
        }
    }
}
