package io.balefs.pack;

import static java.util.Objects.requireNonNull;

import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/**
 * An estimate of how far a source has changed since it was packed. It comes from a sample of the packed files and the
 * directories that hold them, and costs the source at most 40 stats however large the pack is.
 *
 * @param files how many files were sampled
 * @param changedFiles how many of those are gone or have other attributes than the packed ones
 * @param directories how many directories were sampled
 * @param changedDirectories how many of those are gone or have changed since the packer listed them
 */
public record PackDrift(int files, int changedFiles, int directories, int changedDirectories) {
    private static final int MAX_FILES = 20;

    /**
     * Compares a sample of the pack in {@code packDirectory} with the source. Throws {@link PackFormatException} for a
     * bad index.
     */
    public static PackDrift sample(PosixSource source, PosixSource packDirectory, Manifest manifest)
            throws IOException {
        return sample(source, packDirectory, manifest, SourcePath.ROOT);
    }

    /** As the other {@code sample}, for a source that lies at {@code inner} in the pack. */
    @MayRestart
    public static PackDrift sample(PosixSource source, PosixSource packDirectory, Manifest manifest, SourcePath inner)
            throws IOException {
        try (OpenFileCache open = new OpenFileCache()) {
            PackIndex index = PackIndex.open(new PackReader(packDirectory, manifest, open, PackReader.Use.ONCE));
            Set<Integer> directories = new HashSet<>();
            int files = 0;
            int changedFiles = 0;
            int changedDirectories = 0;
            for (Map.Entry<SourcePath, PackEntry> picked : pick(index, inner).entrySet()) {
                SourcePath path = picked.getKey();
                PackEntry file = picked.getValue();
                files++;
                if (hasChanged(source, path, file.attributes())) {
                    changedFiles++;
                }
                if (directories.add(file.directory())
                        && hasChanged(
                                source,
                                requireNonNull(path.parent()),
                                index.self(file.directory()).attributes())) {
                    changedDirectories++;
                }
            }
            return new PackDrift(files, changedFiles, directories.size(), changedDirectories);
        }
    }

    private static Map<SourcePath, PackEntry> pick(PackIndex index, SourcePath inner) throws IOException {
        if (!inner.isRoot()) {
            return new PackSubtree(index, inner).sampleFiles(MAX_FILES);
        }
        Map<SourcePath, PackEntry> picked = new LinkedHashMap<>();
        for (PackEntry file : IndexSample.of(index, MAX_FILES, PackEntry::isPacked)) {
            picked.put(index.pathOf(file), file);
        }
        return picked;
    }

    private static boolean hasChanged(PosixSource source, SourcePath path, Attributes packed) throws IOException {
        try {
            return !source.stat(path, true).sameVersion(packed);
        } catch (ErrnoException e) {
            if (e.isAbsent() || e.isDenied()) {
                return true;
            }
            throw e;
        }
    }

    /** Whether packing again would clearly help: a quarter of the files or half of the directories have changed. */
    public boolean isStale() {
        return files > 0 && (4 * changedFiles >= files || 2 * changedDirectories >= directories);
    }

    /** Whether anything in the sample is as it was packed, which shows that the pack was made from this very source. */
    boolean hasAnyMatch() {
        return changedFiles < files || changedDirectories < directories;
    }

    /** The counts as a clause, such as "5 of 20 sampled files and 1 of 3 sampled directories have changed". */
    public String describe() {
        return changedFiles + " of " + files + " sampled files and " + changedDirectories + " of " + directories
                + " sampled directories have changed";
    }
}
