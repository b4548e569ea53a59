package io.balefs.e2e;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/**
 * A dataset that one test built and the next test of the class may use again. A pack records the inode numbers and
 * ctimes of its source, and a copy would have fresh timestamps, so the dataset stays where it is: the next test takes
 * over the whole scratch directory.
 *
 * @param root the scratch directory
 * @param directory the dataset's path in {@code root}
 * @param recipe tells apart the datasets that one class builds in {@code directory}
 * @param built what the code that built the dataset returned
 * @param fingerprint a checksum of the name, inode number and ctime of every file, taken before any test used them
 */
record KeptDataset(Path root, String directory, Object recipe, Object built, String fingerprint)
        implements AutoCloseable {

    static KeptDataset of(Path root, String directory, Object recipe, Object built) throws IOException {
        return new KeptDataset(root, directory, recipe, built, fingerprint(root, directory));
    }

    /** Deletes everything else in the scratch directory, and returns whether the dataset is still as it was built. */
    boolean restore() throws IOException {
        StringBuilder script = new StringBuilder();
        for (Path name : Path.of(directory)) {
            String others = "find . -mindepth 1 -maxdepth 1 ! -name " + name;
            script.append(others + " -type d -exec chmod -R u+rwX {} +\n")
                    .append(others + " -exec rm -rf {} +\n")
                    .append("test ! -L " + name + "; cd " + name + "\n");
        }
        return Shell.run(root, Map.of(), script.toString()).status() == 0
                && fingerprint(root, directory).equals(fingerprint);
    }

    private static String fingerprint(Path root, String directory) throws IOException {
        return Shell.run(root, Map.of(), "find " + directory + " -printf '%p %i %C@\\n' | cksum")
                .out();
    }

    /** JUnit calls this after the last test of the class. */
    @Override
    public void close() throws IOException {
        Shell.delete(root);
    }
}
