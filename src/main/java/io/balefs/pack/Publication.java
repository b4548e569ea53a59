package io.balefs.pack;

/**
 * When and with which settings a pack was published, which is what decides between two packs that hold one directory.
 *
 * @param atNanos the mtime of the pack's manifest
 */
public record Publication(long atNanos, Manifest.Recipe recipe) {
    /**
     * Whether this pack should serve in place of another. The later one does, except that the pack of an ancestor does not
     * replace a nearer pack whose settings take in more files.
     *
     * @param isFarther whether this pack was made from an ancestor of the other's source
     */
    public boolean supersedes(Publication other, boolean isFarther) {
        boolean takesInAsMuch = recipe.maxFileBytes() >= other.recipe.maxFileBytes()
                && other.recipe.excludes().containsAll(recipe.excludes());
        return atNanos > other.atNanos && (!isFarther || takesInAsMuch);
    }
}
