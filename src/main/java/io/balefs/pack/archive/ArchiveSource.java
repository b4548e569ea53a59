package io.balefs.pack.archive;

import io.balefs.sys.LocalPaths;
import java.util.List;

/**
 * Where the bytes of one archive are: in a file, in several files one after another, or in a pipe.
 *
 * @param name the archive's file name, without the counter that its parts end with
 * @param parts the files in order; a pipe is a single part
 * @param isPipe whether the bytes can be read only once, from the start
 */
public record ArchiveSource(String name, List<Part> parts, boolean isPipe) {
    /** What the user types for standard input, and the path of its part. */
    public static final String STANDARD_INPUT = "-";

    /**
     * One file of an archive.
     *
     * @param given the path as the user gave it, which may be that of a symlink
     * @param path the real path
     */
    public record Part(String given, String path, long size) {
        String name() {
            return LocalPaths.name(given);
        }
    }

    /** The size of all the parts; 0 for a pipe. */
    public long size() {
        return parts.stream().mapToLong(Part::size).sum();
    }

    boolean isStandardInput() {
        return parts.get(0).path.equals(STANDARD_INPUT);
    }

    /** The archive, as messages name it. */
    public String description() {
        if (parts.size() > 1) {
            return parts.get(0).given + " to " + parts.get(parts.size() - 1).name();
        }
        return isStandardInput() ? "standard input" : parts.get(0).given;
    }
}
