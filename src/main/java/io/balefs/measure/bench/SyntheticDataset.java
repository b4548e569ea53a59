package io.balefs.measure.bench;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Random;

/** Writes random files laid out like an image dataset: a folder for each class. */
public final class SyntheticDataset {
    private static final int FILES_PER_CLASS = 500;

    private SyntheticDataset() {}

    /** Returns the files' relative names, shuffled. Sizes are log-normal around the median. */
    public static List<String> write(Path root, int files, int medianBytes, long seed) throws IOException {
        Random random = new Random(seed);
        List<String> names = new ArrayList<>();
        for (int i = 0; i < files; i++) {
            String name = String.format(Locale.ROOT, "class%03d/image%07d.jpg", i / FILES_PER_CLASS, i);
            if (i % FILES_PER_CLASS == 0) {
                Files.createDirectories(root.resolve(name).getParent());
            }
            byte[] content = new byte[(int) (medianBytes * Math.exp(random.nextGaussian() / 2))];
            random.nextBytes(content);
            Files.write(root.resolve(name), content);
            names.add(name);
        }
        Collections.shuffle(names, random);
        return names;
    }
}
