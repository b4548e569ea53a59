package io.balefs.pack;

import io.balefs.pack.build.PackOptions;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.Packer;
import io.balefs.pack.importer.ImportOptions;
import io.balefs.pack.importer.Importer;
import io.balefs.pack.inspect.Inspection;
import io.balefs.pack.inspect.Unpacker;
import io.balefs.pack.inspect.Verifier;
import io.balefs.source.Globs;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.util.Clock;
import io.balefs.util.TaskRank;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;

/** Packs, imports, verifies and unpacks in the test's own JVM, which saves starting balefs for each step. */
public final class PackFixture {
    private static final long ALLOWANCE_BYTES = 64L << 30;

    private PackFixture() {}

    /** Packs a source into the default place beside it. */
    public static void pack(Path source, long shardBytes, Clock clock) throws IOException {
        Manifest.Recipe recipe = new Manifest.Recipe(shardBytes, PackEntry.MAX_SMALL_BYTES, List.of());
        pack(
                source,
                Path.of(PackNames.defaultPath(source.toString())),
                new PackOptions(before -> recipe, false, false, false, false, null, TaskRank.SINGLE_TASK),
                clock);
    }

    public static PackProgress pack(Path source, Path pack, PackOptions options, Clock clock) throws IOException {
        try (PosixSource opened = open(source)) {
            Packer packer = new Packer(opened, options, clock);
            packer.pack(pack.toString());
            return packer.progress();
        }
    }

    /** The options of {@code balefs pack --from} with only these two flags. */
    public static ImportOptions importing(boolean indexOnly, boolean separate) {
        return new ImportOptions(
                indexOnly,
                separate,
                false,
                Manifest.Recipe.DEFAULT.shardBytes(),
                new Globs(List.of()),
                ALLOWANCE_BYTES,
                false,
                false,
                null);
    }

    public static PackProgress importAll(ImportOptions options, Path pack, Path... archives) throws IOException {
        Importer importer = new Importer(options);
        importer.importAll(Arrays.stream(archives).map(Path::toString).toList(), pack.toString());
        return importer.progress();
    }

    /** What {@code balefs verify --deep} finds. */
    public static List<Findings.Group<Inspection.Problem>> verify(Path source, Path pack) throws IOException {
        try (PosixSource original = open(source);
                PosixSource directory = open(pack);
                OpenFileCache open = new OpenFileCache()) {
            Verifier verifier = new Verifier(Inspection.openPack(directory, open), original, true);
            verifier.run();
            return verifier.findings().groups();
        }
    }

    /** Unpacks into a directory that exists, and returns what could not be restored. */
    public static List<Findings.Group<Inspection.Problem>> unpack(Path pack, Path target) throws IOException {
        try (PosixSource directory = open(pack);
                PosixSource into = open(target);
                OpenFileCache open = new OpenFileCache()) {
            Unpacker unpacker = new Unpacker(Inspection.openPack(directory, open), into);
            unpacker.run();
            return unpacker.findings().groups();
        }
    }

    public static PosixSource open(Path directory) throws IOException {
        return PosixSource.open(directory.toString(), new SourceMetrics());
    }
}
