package io.balefs.pack;

import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import java.util.List;
import java.util.regex.Pattern;

/**
 * Says whether a directory that only links lead to may get a pack beside it. The user has not named such a directory, and
 * it may be one class folder of someone's dataset. Loaders such as ImageFolder would take its pack for one more class,
 * and fail or shift everyone's labels. Nothing on disk marks a class folder, so only places that are known to be harmless
 * are allowed.
 */
public final class LinkedPackPlace {
    private static final Pattern SPLIT =
            Pattern.compile("(train|training|val|valid|validation|test|testing)[-_]?\\d*", Pattern.CASE_INSENSITIVE);

    private LinkedPackPlace() {}

    /**
     * Whether a pack beside this directory is there already, or could not be taken for a class.
     *
     * @param sources the real paths of the directories that the user has named
     */
    public static boolean mayBeBeside(String directory, List<String> sources) {
        String parent = LocalPaths.parent(directory);
        return sources.stream().anyMatch(source -> LocalPaths.isWithin(source, parent))
                || LocalPaths.exists(PackNames.defaultPath(directory))
                || isCacheOfATool(directory)
                || isSplit(directory);
    }

    /** Recognizes the blobs of a Hugging Face repository, and the caches of DVC 2 and DVC 3. */
    private static boolean isCacheOfATool(String directory) {
        return directory.endsWith("/.dvc/cache")
                || directory.endsWith("/files/md5")
                || (directory.endsWith("/blobs")
                        && LocalPaths.exists(LocalPaths.join(LocalPaths.parent(directory), "snapshots")));
    }

    /** A class can be named "train" too, so a split must have another split beside it, or else no directory at all. */
    private static boolean isSplit(String directory) {
        String name = LocalPaths.name(directory);
        if (!SPLIT.matcher(name).matches()) {
            return false;
        }
        try {
            LinkSample.Start listing = LinkSample.Start.of(Fd.CWD, Name.of(LocalPaths.parent(directory)));
            List<String> siblings = listing.entries().stream()
                    .filter(entry -> entry.type() != Attributes.REGULAR)
                    .map(entry -> entry.name().toString())
                    .filter(sibling -> !sibling.equals(name))
                    .toList();
            return siblings.stream().anyMatch(SPLIT.asMatchPredicate()) || (siblings.isEmpty() && listing.isWhole());
        } catch (ErrnoException e) {
            return false;
        }
    }
}
