package io.balefs.cli.pack;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ProgressDisplay;
import io.balefs.pack.Findings;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackReader;
import io.balefs.pack.inspect.Inspection;
import io.balefs.pack.inspect.Inspection.Problem;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Json;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** What {@code verify} and {@code unpack} say. {@code examples} has the first few paths of each count. */
public record InspectionReport(
        int schema,
        long entries,
        long added,
        long removed,
        long changed,
        long damaged,
        long notPacked,
        long failed,
        boolean standsAlone,
        Map<String, List<String>> examples) {
    interface Work {
        void run() throws IOException;
    }

    static PackReader reader(PosixSource pack, OpenFileCache open) throws IOException {
        if (!pack.exists(SourcePath.ROOT.child(Manifest.FILE)) && !PackNames.hasShardsAndNoPacker(pack)) {
            String beside = PackNames.defaultPath(pack.location());
            throw new UserError(pack.location()
                    + (LocalPaths.exists(beside)
                            ? " is not a pack; its pack is " + beside
                            : " has no manifest: it is not a pack, or packing it has not finished"));
        }
        try {
            return new PackReader(pack, Manifest.read(pack), open, PackReader.Use.ONCE);
        } catch (IOException e) {
            throw PackNames.unusable(pack, e);
        }
    }

    static InspectionReport of(String doing, Inspection inspection, Work work) throws IOException {
        ProgressDisplay display = new ProgressDisplay(
                doing, () -> ProgressDisplay.Reading.ofFiles(inspection.done(), inspection.total()));
        try (display) {
            work.run();
        }
        Findings<Problem> found = inspection.findings();
        Map<String, List<String>> examples = new LinkedHashMap<>();
        found.groups().forEach(group -> examples.put(group.kind().name().toLowerCase(Locale.ROOT), group.examples()));
        return new InspectionReport(
                Json.SCHEMA,
                inspection.total(),
                found.count(Problem.ADDED),
                found.count(Problem.REMOVED),
                found.count(Problem.CHANGED),
                found.count(Problem.DAMAGED),
                found.count(Problem.NOT_PACKED),
                found.count(Problem.FAILED),
                examples.isEmpty(),
                examples);
    }

    void print(boolean json, Inspection inspection, String summary) throws IOException {
        if (json) {
            Console.json(this);
        } else {
            inspection
                    .findings()
                    .groups()
                    .forEach(group -> Console.group(group.kind().description(), group));
            Console.result(summary);
        }
    }
}
