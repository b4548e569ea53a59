package io.balefs.cli.pack;

import com.fasterxml.jackson.annotation.JsonIgnore;
import io.balefs.cli.common.Console;
import io.balefs.cli.common.ProgressDisplay;
import io.balefs.pack.ExistingPack;
import io.balefs.pack.Findings;
import io.balefs.pack.LinkSummary;
import io.balefs.pack.Manifest;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.sys.IoSupplier;
import io.balefs.util.HumanFormat;
import io.balefs.util.Json;
import io.balefs.util.Quantities;
import java.io.IOException;
import java.util.List;
import java.util.Locale;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * What {@code balefs pack} reports. The components are the keys of the JSON output, which docs/packs.md explains.
 *
 * @param coveredBy the ancestor whose pack holds the source, if nothing was packed for that reason
 */
record PackReport(
        int schema,
        @Nullable String source,
        String pack,
        String state,
        long packedFiles,
        long packedBytes,
        long writtenFiles,
        long writtenBytes,
        long packBytesWritten,
        long directories,
        long shards,
        long hiddenMembers,
        boolean complete,
        double elapsedSeconds,
        @Nullable String privateBecause,
        List<LeftOut> leftOut,
        List<String> notes,
        @Nullable String coveredBy,
        LinkSummary outsideLinks) {
    private static final String COVERED = "covered";

    record LeftOut(
            String reason,
            long count,
            List<String> examples,
            @JsonIgnore Findings.Group<PackProgress.Reason> group) {}

    /** Does the work while showing its progress, and reports on it. */
    static PackReport run(
            @Nullable String source, String path, Supplier<PackProgress> watched, IoSupplier<PackResult> work)
            throws IOException {
        long start = System.nanoTime();
        PackResult result;
        ProgressDisplay display = new ProgressDisplay("Packing", () -> reading(watched.get()));
        try (display) {
            result = work.run();
        }
        PackProgress progress = watched.get();
        List<LeftOut> leftOut = progress.leftOut().groups().stream()
                .map(group -> new LeftOut(Quantities.nameOf(group.kind()), group.count(), group.examples(), group))
                .toList();
        return new PackReport(
                Json.SCHEMA,
                source,
                path,
                result.state().name().toLowerCase(Locale.ROOT),
                result.files(),
                result.bytes(),
                progress.writtenFiles(),
                progress.writtenBytes(),
                result.packBytesWritten(),
                progress.directories(),
                result.shards(),
                progress.hiddenMembers(),
                result.complete(),
                (System.nanoTime() - start) / 1e9,
                result.whyPrivate(),
                leftOut,
                result.notes(),
                null,
                progress.outsideLinks());
    }

    private static ProgressDisplay.Reading reading(PackProgress progress) {
        return progress.readsArchives()
                ? ProgressDisplay.Reading.ofBytes(progress.archiveBytesRead(), progress.archiveBytes())
                : ProgressDisplay.Reading.ofFiles(progress.done(), progress.found());
    }

    /** The report for a source that an ancestor's pack holds. Nothing has been counted or written. */
    static PackReport covered(
            String source, ExistingPack pack, Manifest manifest, LinkSummary links, List<String> notes) {
        return new PackReport(
                Json.SCHEMA,
                source,
                pack.path(),
                COVERED,
                0,
                0,
                0,
                0,
                0,
                0,
                manifest.shards().size(),
                0,
                manifest.complete(),
                0,
                null,
                List.of(),
                notes,
                pack.packedDirectory(),
                links);
    }

    boolean is(PackResult.State outcome) {
        return state.equalsIgnoreCase(outcome.name());
    }

    void print() {
        Console.result(
                coveredBy != null
                        ? source + " is already in the pack " + pack + ", which mounts of it use. Nothing was written."
                        : outcome());
        if (privateBecause != null) {
            Console.result("Only you can read the pack, because " + privateBecause + ".");
        }
        leftOut.forEach(some ->
                FindingsPrinter.print("Left unpacked, " + some.group.kind().description(), some.group));
        notes.forEach(Console::result);
        if (outsideLinks.count() > 0) {
            String clause = outsideLinks.describe();
            Console.result(Character.toUpperCase(clause.charAt(0)) + clause.substring(1) + ".");
        }
    }

    private String outcome() {
        String all = files(packedFiles, packedBytes);
        String written = files(writtenFiles, writtenBytes);
        return switch (PackResult.State.valueOf(state.toUpperCase(Locale.ROOT))) {
            case PUBLISHED ->
                "Packed " + all + " into " + HumanFormat.count(shards, "shard", "shards") + " in " + pack
                        + (writtenFiles < packedFiles ? "; this run wrote " + written : "");
            case UNCHANGED -> pack + " is up to date, with " + all;
            case PLANNED -> "Would write " + written + ", after which " + pack + " would hold " + all;
            case SHARE_DONE -> "Packed this task's share, " + written + ", in " + pack;
        };
    }

    private static String files(long count, long bytes) {
        return HumanFormat.count(count, "file", "files") + " (" + HumanFormat.size(bytes) + ")";
    }
}
