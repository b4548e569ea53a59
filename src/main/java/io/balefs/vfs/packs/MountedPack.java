package io.balefs.vfs.packs;

import io.balefs.index.ChangeLog;
import io.balefs.pack.Checksums;
import io.balefs.pack.DataLocation;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PartId;
import io.balefs.pack.VerifiedContents;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.CacheIds;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * One pack as a mount uses it: its entries by cache id and by directory, and the bytes of its files. A failure to read
 * the pack becomes a warning and an answer of "unknown", after which the caller asks the source. Any thread may call.
 */
public final class MountedPack {

    private final PackLocator.OpenedPack opened;
    private final CachedPackFiles files;
    private final PackIndex index;
    private final long sequence;
    private final long idPrefix;
    private final PackRole role;
    private final Warnings warnings;
    private final PackListing missingListing;

    private final FileFindings findings;

    private final int depth;

    private volatile boolean replaced;

    /** {@code sequence} is the sequence number at which this node took the pack into use. */
    MountedPack(
            PackLocator.OpenedPack opened,
            long sequence,
            long idPrefix,
            PackRole role,
            FileFindings findings,
            Warnings warnings) {
        this.opened = opened;
        this.files = opened.files();
        this.index = opened.index();
        this.sequence = sequence;
        this.idPrefix = idPrefix;
        this.role = role;
        this.findings = findings;
        this.warnings = warnings;
        missingListing = PackListing.missing(sequence);
        depth = opened.placement().top().names().size();
    }

    /** How many directories of the mount lie above the one that this pack serves; 0 unless this is a nested pack. */
    public int depth() {
        return depth;
    }

    /** Whether this generation is kept only for the readers of its files. */
    public boolean isReplaced() {
        return replaced;
    }

    void markReplaced() {
        replaced = true;
    }

    public PackLocator.OpenedPack opened() {
        return opened;
    }

    /** The sequence number at which this node took the pack into use. */
    public long sequence() {
        return sequence;
    }

    /** See {@link PackRole#isAuthoritative}. */
    public boolean isAuthoritative() {
        return role.isAuthoritative();
    }

    long idPrefix() {
        return idPrefix;
    }

    public long cacheIdOf(PackIndex.Found found) {
        return idPrefix | found.ordinal();
    }

    /** The number that stands for this pack in the {@link ChangeLog}. */
    public long digest() {
        return digestOf(files.manifest());
    }

    public static long digestOf(Manifest manifest) {
        return Name.of(manifest.generation()).hash();
    }

    /** Whether the pack could hold what a refresh was meant to get rid of. */
    public boolean mayBeOlderThan(ChangeLog.Refresh refresh) {
        return refresh.mayOutdate(digest(), opened.startedAtMillis());
    }

    /**
     * A number that tells apart the versions of a file imported from an archive; 0 in a pack made from a directory. An
     * import makes up each member's inode number and ctime, so a corrected archive can give other bytes the same
     * attributes. A small file is then told by its checksum, and a large file by its place in a shard.
     */
    public long contentDigestOf(PackEntry entry) {
        Manifest manifest = files.manifest();
        if (!manifest.isFromArchives()) {
            return 0;
        }
        if (!entry.isPacked()) {
            return entry.target().hash();
        }
        return entry.isSmall()
                ? entry.checksum()
                : Name.of(manifest.shards().get(entry.shard()).name()).hash() + entry.offset();
    }

    /** The listing that says that this pack does not have a directory. */
    public PackListing missingListing() {
        return missingListing;
    }

    /** The listing of the highest directory that this pack serves. The caller passes a failure to {@link #reportFailure}. */
    @MayRestart
    public PackListing topListing() throws IOException {
        PackListing listing = listing(PackEntry.ROOT_DIRECTORY);
        for (Name name : opened.placement().inner().names()) {
            listing = childListing(listing, name);
        }
        return listing;
    }

    /** The listing of a subdirectory. The caller passes a failure of this method to {@link #reportFailure}. */
    @MayRestart
    public PackListing childListing(PackListing parent, Name name) throws IOException {
        PackEntry entry = subdirectory(parent, name);
        return entry == null || entry.subdirectory() < 0 ? missingListing : listing(entry.subdirectory());
    }

    private PackListing listing(int number) throws IOException {
        return new PackListing(sequence, number, index.self(number).attributes());
    }

    /** The entry of a subdirectory, or null. The caller passes a failure of this method to {@link #reportFailure}. */
    @MayRestart
    public @Nullable PackEntry subdirectory(PackListing parent, Name name) throws IOException {
        PackIndex.Found found = parent.exists() ? index.find(parent.number(), name) : null;
        return found != null && found.entry().kind() == PackEntry.Kind.SUBDIRECTORY ? found.entry() : null;
    }

    /** The entry with this id, which must be one of this pack's. Returns null if the pack can no longer say. */
    @MayRestart
    public PackIndex.@Nullable Found entry(long cacheId) throws IOException {
        try {
            int ordinal = CacheIds.ordinalOf(cacheId);
            return new PackIndex.Found(ordinal, index.entry(ordinal));
        } catch (IOException e) {
            warn(e);
            if (!(e instanceof PackFormatException)) {
                role.requireFallback(e);
            }
            return null;
        }
    }

    /** The path in the mount of an entry. Throws ESTALE if the pack can no longer say. */
    @MayRestart
    public SourcePath pathOf(PackEntry entry) throws IOException {
        SourcePath path = null;
        try {
            path = opened.placement().inMount(index.pathOf(entry));
        } catch (IOException e) {
            warn(e);
        }
        if (path == null) {
            throw new ErrnoException(Errno.ESTALE);
        }
        return path;
    }

    /** Whether an earlier read has found this file's bytes damaged. */
    public boolean isDamaged(long cacheId) {
        return findings.damaged().estimatedSize() != 0 && findings.damaged().getIfPresent(cacheId) != null;
    }

    /**
     * Reads and verifies a range of a packed file. Returns false if the pack cannot, or if the range can be verified only
     * by reading the whole file.
     */
    @MayRestart
    public boolean read(long cacheId, PackEntry entry, long offset, NativeBuffer into, int at, int length) {
        long size = entry.attributes().size();
        boolean lacksPieces = size > PackEntry.PIECE_BYTES && !entry.isCheckedInPieces();
        Checksums.Whole learned = lacksPieces ? findings.learnedChecksums().getIfPresent(cacheId) : null;
        PackEntry checked =
                learned == null ? entry : entry.withLocation(new DataLocation(entry.shard(), entry.offset(), learned));
        if (length != size && !checked.isCheckedInPieces()) {
            return false;
        }
        try {
            VerifiedContents.read(files, checked, offset, into, at, length);
            if (lacksPieces && learned == null) {
                findings.learnedChecksums().put(cacheId, VerifiedContents.withPieces(entry, into, at));
            }
            return true;
        } catch (IOException e) {
            reportFileFailure(cacheId, e);
            return false;
        }
    }

    /** Copies a packed file and its checksums to the data cache. Returns false if that fails or they do not fit. */
    public boolean warm(long cacheId, PackEntry entry, long unusedSinceMillis) {
        try {
            for (VerifiedContents.Range range : VerifiedContents.rangesOf(entry)) {
                if (!files.warm(range.part(), range.offset(), range.length(), unusedSinceMillis)) {
                    return false;
                }
            }
            return true;
        } catch (IOException e) {
            reportFileFailure(cacheId, e);
            return false;
        }
    }

    /** Whether the data cache keeps chunks on local disk at all. */
    public boolean canStage() {
        return files.canStage();
    }

    /** Whether the local disk has room for one more chunk. */
    public boolean hasRoomToStage() {
        return files.hasRoomToStage();
    }

    /**
     * Reads a range of a shard from local disk to the start of a buffer, without verifying it. Chunks that are not staged
     * are staged first, if the budget for prefetching allows. Returns false if it does not.
     */
    public boolean readStaged(int shard, long offset, NativeBuffer into, int length) throws IOException {
        return files.readStaged(PartId.shard(shard), offset, into, length);
    }

    /** Drops the pages of a shard's staged chunk from this node's memory. The chunk stays on local disk. */
    public void dropStagedPages(int shard, long chunkIndex) {
        try {
            files.dropStagedPages(PartId.shard(shard), chunkIndex);
        } catch (PackFormatException e) {
            warn(e);
        }
    }

    private void reportFileFailure(long cacheId, IOException failure) {
        if (reportFailure(failure)) {
            findings.damaged().put(cacheId, true);
        }
    }

    /** Warns of a failure to read part of this pack. Returns whether that part should be left alone from now on. */
    public boolean reportFailure(IOException failure) {
        warn(failure);
        return role.givesUpAfter(failure);
    }

    void warn(IOException failure) {
        if (failure instanceof ErrnoException error && SourceErrors.isFault(error)) {
            return; // the pack is not damaged, and the filesystem's error has been logged where it happened
        }
        warnings.warn(
                "pack_damaged",
                "cannot use part of the pack " + files.location() + role.fallbackNote() + ": " + failure.getMessage());
    }
}
