package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.util.HumanFormat;
import java.util.List;

/** What the packer tells the user about the shape of a source that it has crawled. */
final class LayoutAdvice {
    private static final int MANY_DIRECTORIES = 100;
    private static final int FEW_FILES_PER_DIRECTORY = 8;

    private LayoutAdvice() {}

    /** The default freshness checks each directory in use once a TTL, which costs a request for every few such files. */
    static List<String> of(Manifest.Recipe recipe, PackProgress progress) {
        long directories = progress.directories();
        if (recipe.freshness().isEmpty()
                && directories >= MANY_DIRECTORIES
                && progress.found() < FEW_FILES_PER_DIRECTORY * directories) {
            return List.of(
                    "This dataset has a folder for every few files (" + HumanFormat.count(directories) + " folders for "
                            + HumanFormat.count(progress.found())
                            + " files), and a mount asks the source about each folder that it uses."
                            + " If the dataset seldom changes, pack with --freshness sampled, which spares jobs those requests.");
        }
        return List.of();
    }
}
