package io.balefs.pack;

import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.stream.Collectors;

/**
 * How many of a source's symlinks lead outside it, and where. {@link OutsideLinks} works this out.
 *
 * @param count how many links lead to something that exists outside the source
 * @param directories the directories that are worth mounting and packing for those links' sake. They are sorted by
 *     path, and none is inside another
 * @param complete false if only some of the links were examined, so that there may be more links and directories
 */
public record LinkSummary(long count, List<Destination> directories, boolean complete) {
    public static final LinkSummary NONE = new LinkSummary(0, List.of(), true);

    /** A real path of a directory, and how many links lead to the directory or to something below it. */
    public record Destination(String path, long links) {}

    public List<String> paths() {
        return directories.stream().map(Destination::path).toList();
    }

    /** How many links lead to none of the {@link #directories}, such as a link to {@code /usr/bin/python3}. */
    public long strays() {
        return count - directories.stream().mapToLong(Destination::links).sum();
    }

    /** The summary as a clause, such as "30 symlinks lead outside the source, to /data/full". */
    public String describe() {
        String start = (complete ? "" : "at least ") + HumanFormat.count(count, "symlink leads", "symlinks lead")
                + " outside the source";
        if (directories.isEmpty()) {
            return start + (count == 0 ? "" : ", only to system directories or scattered files");
        }
        if (directories.size() == 1 && strays() == 0) {
            return start + ", to " + directories.get(0).path();
        }
        return start + ": "
                + directories.stream()
                        .map(directory -> HumanFormat.count(directory.links()) + " to " + directory.path())
                        .collect(Collectors.joining(", "))
                + (strays() == 0 ? "" : ", " + HumanFormat.count(strays()) + " elsewhere");
    }
}
