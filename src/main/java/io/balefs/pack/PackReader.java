package io.balefs.pack;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.OptionalInt;

/**
 * Reads the parts that one manifest names straight from the pack directory. The caller owns the directory and the cache
 * of open files. Any number of threads may read at once.
 */
public final class PackReader implements PackFiles {
    private static final Duration RETRY_MISSING = Duration.ofSeconds(30);

    private final PosixSource directory;

    /** Where the pack lies below {@link #directory}; the root unless the reader was made by {@link #below}. */
    private final SourcePath within;

    private final OptionalInt sourceOwner;
    private final Manifest manifest;
    private final OpenFileCache open;
    private final Use use;
    /**
     * Why a part could not be opened, remembered so that each read of a lost shard does not ask the filesystem
     * again.
     */
    private final Cache<PartId, String> missing = Caffeine.newBuilder()
            .maximumSize(Tuning.CURRENT.packParts())
            .expireAfterWrite(RETRY_MISSING)
            .executor(Runnable::run)
            .build();

    /** What the pack is read for. */
    public enum Use {
        /** By a mount of its source. The user may not have chosen this pack, so nothing outside it is opened. */
        BESIDE_A_SOURCE,
        /** By a mount of the pack itself. */
        STANDALONE,
        /** By a command that reads the pack once and mostly in order, which the kernel's page cache helps. */
        ONCE
    }

    public PackReader(PosixSource directory, Manifest manifest, OpenFileCache open, Use use) {
        this(directory, SourcePath.ROOT, OptionalInt.empty(), manifest, open, use);
    }

    /**
     * A reader for a mount that holds no descriptor of the pack's directory. The path could come to lead to someone else's
     * directory, so the owner of each file is checked when the file is opened.
     */
    public static PackReader below(
            PosixSource base, SourcePath pack, int sourceOwner, Manifest manifest, OpenFileCache open) {
        return new PackReader(base, pack, OptionalInt.of(sourceOwner), manifest, open, Use.BESIDE_A_SOURCE);
    }

    private PackReader(
            PosixSource directory,
            SourcePath within,
            OptionalInt sourceOwner,
            Manifest manifest,
            OpenFileCache open,
            Use use) {
        this.directory = directory;
        this.within = within;
        this.sourceOwner = sourceOwner;
        this.manifest = manifest;
        this.open = open;
        this.use = use;
    }

    /** Keeps the cache of missing parts within a mount's share of the heap. */
    public void limitCaches(MemoryBudget.Share memory) {
        memory.limit(missing, Tuning.CURRENT.packParts());
    }

    public Manifest manifest() {
        return manifest;
    }

    public String location() {
        return within.isRoot() ? directory.location() : LocalPaths.join(directory.location(), within.toString());
    }

    @Override
    @MayRestart
    public void read(PartId part, long offset, NativeBuffer into, int at, int length, Check check) throws IOException {
        describe(part, offset, length);
        readUnchecked(part, offset, into, at, length);
        if (!check.passes()) {
            throw new PackFormatException(nameOf(part) + " fails its checksum at byte " + offset);
        }
    }

    /** The name and size of a part. Throws unless the range lies inside it. */
    public Manifest.Part describe(PartId part, long offset, long length) throws PackFormatException {
        Manifest.Part file = part.kind() == PartId.Kind.INDEX
                ? manifest.index()
                : part.kind() == PartId.Kind.SHARD
                        ? shard(part).tar()
                        : shard(part).sums();
        if (offset < 0 || offset > file.sizeBytes() - length) {
            throw new PackFormatException("the index points outside " + file.name());
        }
        return file;
    }

    private Manifest.Shard shard(PartId part) throws PackFormatException {
        return manifest.shard(part.shardNumber());
    }

    private boolean isExternal(PartId part) throws PackFormatException {
        return part.kind() == PartId.Kind.SHARD && shard(part).isExternal();
    }

    private String nameOf(PartId part) throws PackFormatException {
        return isExternal(part) ? shard(part).external() : describe(part, 0, 0).name();
    }

    /** Reads a range without checking its bytes, for a cache whose readers check them later. */
    @MayRestart
    public void readUnchecked(PartId part, long offset, NativeBuffer into, int at, int length) throws IOException {
        String known = missing.getIfPresent(part);
        if (known != null) {
            throw new PackFormatException(known);
        }
        try {
            open.use(within.child(Name.of(describe(part, 0, 0).name())), () -> open(part), file -> {
                if (file.read(offset, into, at, length) < length) {
                    throw new PackFormatException(nameOf(part) + " is shorter than the manifest says");
                }
                // An external tar is not under balefs's control, and can be rewritten at any time.
                if (isExternal(part) && !isAsIndexed(shard(part), file.version(false))) {
                    throw new PackFormatException(
                            nameOf(part) + " has been rewritten since it was indexed; index it again");
                }
            });
        } catch (ErrnoException e) {
            if (!e.isAbsent() && !e.isDenied() && !e.is(Errno.ELOOP) && !e.is(Errno.EISDIR)) {
                throw e;
            }
            String reason = "cannot open " + nameOf(part) + ": " + e.getMessage();
            missing.put(part, reason);
            throw new PackFormatException(reason);
        }
    }

    private static boolean isAsIndexed(Manifest.Shard shard, Attributes now) {
        return now.size() == shard.sizeBytes() && now.mtimeNanos() == shard.externalMtimeNanos();
    }

    private SourceFile open(PartId part) throws IOException {
        if (!isExternal(part)) {
            return requireTrusted(open(directory, within.child(Name.of(nameOf(part)))));
        }
        if (use == Use.BESIDE_A_SOURCE) {
            throw new PackFormatException(
                    "it names a file outside itself, which is followed only when a pack is mounted on its own");
        }
        String external = shard(part).external();
        try (PosixSource parent = PosixSource.open(LocalPaths.parent(external), directory.metrics())) {
            return open(parent, SourcePath.of(LocalPaths.name(external)));
        }
    }

    private SourceFile open(PosixSource parent, SourcePath path) throws IOException {
        return use == Use.ONCE ? parent.open(path) : parent.openUncached(path);
    }

    private SourceFile requireTrusted(SourceFile file) throws IOException {
        try {
            if (sourceOwner.isPresent()) {
                PackOwners.requireTrusted(file.version(false).uid(), sourceOwner.getAsInt());
            }
            return file;
        } catch (IOException e) {
            file.close();
            throw e;
        }
    }

    /** Fails unless a shard and its checksums are there, at their full size. */
    public void checkPresent(int number) throws IOException {
        try (NativeBuffer last = NativeBuffer.allocate(2 * NativeBuffer.PAGE_BYTES)) {
            for (PartId part : List.of(PartId.shard(number), PartId.sumsOf(number))) {
                long size = describe(part, 0, 0).sizeBytes();
                if (size > 0) {
                    readUnchecked(part, size - 1, last, 0, 1);
                }
            }
        }
    }
}
