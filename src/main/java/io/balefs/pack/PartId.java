package io.balefs.pack;

import org.jspecify.annotations.Nullable;

/**
 * Says which part of a pack to read. A part is any file that the manifest names: the index, a shard, or the sums file
 * that holds the checksums of a shard's large files. Ids are equal by value, so they can be keys of a cache.
 */
public final class PartId {
    public static final PartId INDEX = new PartId(Kind.INDEX, 0);

    /** The ids of this many shards are kept and reused, so that reading a packed file allocates none. */
    private static final int KEPT_SHARDS = 4096;

    // Threads fill these without a lock. An id is immutable, so a race only creates an equal id twice.
    private static final @Nullable PartId[] SHARDS = new PartId[KEPT_SHARDS];
    private static final @Nullable PartId[] SUMS = new PartId[KEPT_SHARDS];

    private final Kind kind;
    private final int shard;

    /** What a part holds. */
    public enum Kind {
        INDEX,
        SHARD,
        SUMS
    }

    private PartId(Kind kind, int shard) {
        this.kind = kind;
        this.shard = shard;
    }

    /** The tar file at this position in the manifest's list of shards. */
    public static PartId shard(int number) {
        return of(Kind.SHARD, number, SHARDS);
    }

    /** The sums file of the shard with this number. */
    public static PartId sumsOf(int shard) {
        return of(Kind.SUMS, shard, SUMS);
    }

    private static PartId of(Kind kind, int shard, @Nullable PartId[] kept) {
        if (shard >= KEPT_SHARDS) {
            return new PartId(kind, shard);
        }
        PartId id = kept[shard];
        if (id == null) {
            id = new PartId(kind, shard);
            kept[shard] = id;
        }
        return id;
    }

    public Kind kind() {
        return kind;
    }

    /** The number of the shard that this part is, or whose checksums it holds. */
    public int shardNumber() {
        if (kind == Kind.INDEX) {
            throw new IllegalStateException("the index belongs to no shard");
        }
        return shard;
    }

    @Override
    public boolean equals(@Nullable Object other) {
        return other instanceof PartId id && kind == id.kind && shard == id.shard;
    }

    @Override
    public int hashCode() {
        return 31 * shard + kind.hashCode();
    }
}
