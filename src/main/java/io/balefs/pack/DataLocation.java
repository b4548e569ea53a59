package io.balefs.pack;

/**
 * Where the bytes of a packed file are, and how they are checked.
 *
 * @param shard the number of the shard
 * @param offset where the file's first byte is in that shard
 */
public record DataLocation(int shard, long offset, Checksums checksums) {
    /**
     * The location of a file that has not been written yet or, in a dry run, never will be. No shard has this number.
     */
    public static final DataLocation NOT_WRITTEN = new DataLocation(Integer.MAX_VALUE, 0, new Checksums.Whole(0));
}
