package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Deletes the files of a pack directory that the manifest no longer names. A mount may go on reading such a file, so it
 * is kept for a <em>grace period</em> after the last manifest that named it was replaced.
 */
public final class Pruner {
    private Pruner() {}

    /** Deletes the files whose grace period is over, and returns a sentence that tells the user what was done. */
    public static String prune(String packPath, Duration grace, SourceMetrics metrics) throws IOException {
        try (PackDirectory directory = PackDirectory.open(packPath, metrics)) {
            // The candidates are listed before the check for other packers. A packer that wrote a candidate was
            // already at work then. If the check no longer finds that packer, it has published whatever it was going
            // to, and the manifest names those files.
            List<Name> candidates = directory.names(PackNames.PART);
            if (directory.removeAbandoned(null)
                    || !directory.names(PackNames.COORDINATION).isEmpty()) {
                return "Nothing was pruned, because another packer is at work. Run with --prune again later.";
            }
            List<Manifest.Part> expired = unreferenced(directory, candidates, grace);
            for (Manifest.Part part : expired) {
                directory.fd().remove(Name.of(part.name()));
            }
            int waiting = unreferenced(directory, directory.names(PackNames.PART), Duration.ZERO)
                    .size();
            return "Pruned " + describe(expired)
                    + (waiting == 0
                            ? "."
                            : "; " + HumanFormat.count(waiting) + " more are within the grace period (--grace).");
        }
    }

    /** A sentence that says what pruning would delete. */
    static String plan(PackDirectory directory, Duration grace) throws IOException {
        return "Would prune " + describe(unreferenced(directory, directory.names(PackNames.PART), grace)) + ".";
    }

    /** The candidates that no manifest has named for the grace period. Without a manifest, there are none. */
    private static List<Manifest.Part> unreferenced(PackDirectory directory, List<Name> candidates, Duration grace)
            throws IOException {
        Manifest current = directory.current();
        if (current == null) {
            return List.of();
        }
        Set<String> named = current.parts().stream().map(Manifest.Part::name).collect(Collectors.toSet());
        List<Manifest.Part> expired = new ArrayList<>();
        for (Name name : candidates) {
            if (!named.contains(name.toString()) && directory.source().exists(SourcePath.ROOT.child(name))) {
                Attributes file = directory.fd().stat(name, Fd.NOFOLLOW, 0);
                long ageMillis = System.currentTimeMillis() - 1000 * Math.max(file.mtime(), file.ctime());
                if (grace.isZero() || ageMillis > grace.toMillis()) {
                    expired.add(new Manifest.Part(name.toString(), file.size()));
                }
            }
        }
        return expired;
    }

    private static String describe(List<Manifest.Part> parts) {
        return HumanFormat.count(parts.size(), "unreferenced file", "unreferenced files") + " ("
                + HumanFormat.size(
                        parts.stream().mapToLong(Manifest.Part::sizeBytes).sum()) + ")";
    }
}
