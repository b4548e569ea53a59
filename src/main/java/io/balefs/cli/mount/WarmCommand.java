package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.common.ProgressDisplay;
import io.balefs.control.ControlClient;
import io.balefs.control.ControlRequest;
import io.balefs.mount.PathArguments;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.util.HumanFormat;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.UserError;
import io.balefs.vfs.WarmJob;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Fetch files into a mount's cache before they are needed.")
public final class WarmCommand implements Callable<Integer> {
    private static final int PATHS_A_REQUEST = 4096;
    private static final int EXAMPLES = 1000;
    private static final int EXAMPLES_SHOWN = 20;

    @Parameters(paramLabel = "PATH", description = "A mount point, or a path inside one.")
    String path;

    @Option(names = "--metadata-only", description = "Fetch listings and attributes, but no data.")
    boolean metadataOnly;

    @Option(
            names = "--list",
            paramLabel = "FILE",
            description = "Fetch only these paths: one a line, absolute or relative to PATH (- for standard input).")
    @Nullable
    String list;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    private final long startedAtMillis = System.currentTimeMillis();
    private final List<String> missing = new ArrayList<>();
    private final List<String> errors = new ArrayList<>();
    private long files;
    private long bytes;
    private long notCached;
    private long missingCount;
    private long failedCount;
    private volatile ProgressDisplay.Reading reading = ProgressDisplay.Reading.ofFiles(0, 0);

    record Report(
            int schema,
            long files,
            long cachedBytes,
            long notCachedFiles,
            long missingPaths,
            long failedFiles,
            List<String> missing,
            List<String> errors) {}

    @Override
    public Integer call() throws IOException {
        PathArguments.Mounted place = PathArguments.inMount(path);
        ProgressDisplay display = new ProgressDisplay("Warming", () -> reading);
        try (display) {
            if (list != null) {
                warmList(place, list);
            } else if (!send(place, List.of(place.relative())).isEmpty()) {
                throw new UserError(path + " does not exist");
            }
        }
        report();
        return notCached + missingCount + failedCount == 0 ? 0 : ExitStatus.FAILED;
    }

    private void warmList(PathArguments.Mounted place, String name) throws IOException {
        try (Fd file = Fd.open(name.equals("-") ? "/dev/stdin" : name, Fd.O_RDONLY)) {
            LineReader lines = new LineReader(name, FdStreams.input(file));
            List<String> batch = new ArrayList<>();
            for (String line; (line = lines.nextFilled()) != null; ) {
                batch.add(line);
                if (batch.size() == PATHS_A_REQUEST) {
                    warmLines(place, batch);
                    batch.clear();
                }
            }
            warmLines(place, batch);
        } catch (ErrnoException e) {
            throw new UserError("cannot read the list " + name, e);
        }
    }

    /** Each line is tried as it stands, then tidied, then as a path from the working directory. */
    private void warmLines(PathArguments.Mounted place, List<String> lines) throws IOException {
        List<String> left = tryLines(place, lines, line -> inMount(place, line));
        left = tryLines(place, left, line -> tidied(line).equals(line) ? null : inMount(place, tidied(line)));
        left = tryLines(place, left, line -> resolved(place, tidied(line)));
        missingCount += left.size();
        left.stream().limit((long) EXAMPLES - missing.size()).forEach(missing::add);
    }

    /** A line without the padding and quotes that editors and spreadsheets add. A real name may have those too. */
    private static String tidied(String line) {
        String text = line.strip();
        boolean quoted = text.length() > 2 && text.startsWith("\"") && text.endsWith("\"");
        return quoted ? text.substring(1, text.length() - 1).replace("\"\"", "\"") : text;
    }

    private interface Reading {
        @Nullable
        String pathOf(String line);
    }

    /** Warms the lines under one reading, and returns those that name nothing under it. */
    private List<String> tryLines(PathArguments.Mounted place, List<String> lines, Reading how) throws IOException {
        Map<String, String> paths = new LinkedHashMap<>();
        for (String line : lines) {
            String relative = how.pathOf(line);
            if (relative != null) {
                paths.put(line, relative);
            }
        }
        Set<String> absent = paths.isEmpty()
                ? Set.of()
                : new HashSet<>(send(place, paths.values().stream().distinct().toList()));
        return lines.stream()
                .filter(line -> !paths.containsKey(line) || absent.contains(paths.get(line)))
                .toList();
    }

    /** An absolute path may be under the mount point, or under the source that it stands for. */
    private static @Nullable String inMount(PathArguments.Mounted place, String line) {
        MountEntry mount = place.mount();
        if (!line.startsWith("/")) {
            return place.relative() + "/" + line;
        }
        if (LocalPaths.isWithin(line, mount.mountPoint())) {
            return PathArguments.belowRoot(mount, LocalPaths.relative(line, mount.mountPoint()));
        }
        return LocalPaths.isWithin(line, mount.source()) ? LocalPaths.relative(line, mount.source()) : null;
    }

    private static @Nullable String resolved(PathArguments.Mounted place, String line) {
        try {
            return inMount(place, LocalPaths.real(line));
        } catch (ErrnoException e) {
            return null;
        }
    }

    /** Returns the paths that do not exist. */
    private List<String> send(PathArguments.Mounted place, List<String> paths) throws IOException {
        WarmJob.Progress result = new ControlClient(place.mount())
                .ask(
                        new ControlRequest(ControlRequest.WARM, paths, metadataOnly, startedAtMillis),
                        WarmJob.Progress.class,
                        this::show);
        show(result);
        files += result.doneFiles();
        bytes += result.bytes();
        notCached += result.notCachedFiles();
        failedCount += result.failedFiles();
        result.errors().stream().limit((long) EXAMPLES - errors.size()).forEach(errors::add);
        return result.missing();
    }

    private void show(WarmJob.Progress progress) {
        reading = ProgressDisplay.Reading.ofFiles(files + progress.doneFiles(), files + progress.foundFiles());
    }

    private void report() throws IOException {
        if (json) {
            Console.json(new Report(Json.SCHEMA, files, bytes, notCached, missingCount, failedCount, missing, errors));
            return;
        }
        Console.result("Warmed " + (metadataOnly ? "the metadata of " : "")
                + HumanFormat.count(files - notCached, "file", "files")
                + (metadataOnly ? "" : ", " + HumanFormat.size(bytes)));
        if (notCached > 0) {
            Console.error(HumanFormat.count(notCached, "file was", "files were")
                    + " not cached: beyond --cache-size, live, or changed a moment ago");
        }
        if (missingCount > 0) {
            Console.error(HumanFormat.count(missingCount, "listed path does", "listed paths do")
                    + " not exist in the mount:");
            examples(missing, missingCount);
        }
        if (failedCount > 0) {
            Console.error(HumanFormat.count(failedCount, "path", "paths") + " could not be read:");
            examples(errors, failedCount);
        }
    }

    private static void examples(List<String> lines, long count) {
        lines.stream().limit(EXAMPLES_SHOWN).forEach(line -> Console.note("  " + line));
        if (count > EXAMPLES_SHOWN) {
            Console.note("  and " + HumanFormat.count(count - EXAMPLES_SHOWN) + " more");
        }
    }
}
