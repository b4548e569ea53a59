package io.balefs.cli.pack;

import io.balefs.cli.common.Console;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.util.HumanFormat;
import io.balefs.util.Json;
import io.balefs.util.Quantities;
import java.util.List;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** What {@code balefs pack} reports. The components are the keys of the JSON output, which docs/packs.md explains. */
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
        List<String> notes) {
    record LeftOut(String reason, long count, List<String> examples) {}

    static PackReport of(
            @Nullable String source, String path, PackResult result, PackProgress progress, double seconds) {
        List<LeftOut> leftOut = progress.leftOut().groups().stream()
                .map(group -> new LeftOut(Quantities.nameOf(group.kind()), group.count(), group.examples()))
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
                seconds,
                result.whyPrivate(),
                leftOut,
                result.notes());
    }

    void print(PackResult.State outcome, PackProgress progress) {
        String all = files(packedFiles, packedBytes);
        String written = files(writtenFiles, writtenBytes);
        Console.result(
                switch (outcome) {
                    case PUBLISHED ->
                        "Packed " + all + " into " + HumanFormat.count(shards, "shard", "shards") + " in " + pack
                                + (writtenFiles < packedFiles ? "; this run wrote " + written : "");
                    case UNCHANGED -> pack + " is up to date, with " + all;
                    case PLANNED -> "Would write " + written + ", after which " + pack + " would hold " + all;
                    case SHARE_DONE -> "Packed this task's share, " + written + ", in " + pack;
                });
        if (privateBecause != null) {
            Console.result("Only you can read the pack, because " + privateBecause + ".");
        }
        progress.leftOut()
                .groups()
                .forEach(group ->
                        FindingsPrinter.print("Left unpacked, " + group.kind().description(), group));
        notes.forEach(Console::result);
    }

    private static String files(long count, long bytes) {
        return HumanFormat.count(count, "file", "files") + " (" + HumanFormat.size(bytes) + ")";
    }
}
