package io.balefs.job;

import io.balefs.control.Status;
import io.balefs.mount.Adviser;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * What {@code balefs run} says when the job has ended: one line on what the mounts did, and perhaps one of advice.
 *
 * @param linkedDirectories the sources that {@code --follow-links} has added
 */
record ClosingLines(List<Status> mounts, List<String> linkedDirectories) {
    private static final int PACKS_TO_NAME = 3;

    Status.@Nullable Advice advice() {
        return Adviser.forJob(mounts, mount -> !linkedDirectories.contains(mount.source()));
    }

    List<String> toList() {
        Status.Advice advice = advice();
        return advice == null ? List.of(summary()) : List.of(summary(), advice.message());
    }

    private String summary() {
        long filled = sum(mount -> mount.served().filesFilled());
        long saved = sum(mount -> mount.served().requestsSaved());
        long written = sum(mount -> mount.sourceLoad().bytesWritten());
        return "served " + HumanFormat.count(sum(mount -> mount.served().filesServed()), "file", "files")
                + (filled > 0 ? " (" + HumanFormat.count(filled) + " ahead of the job)" : "")
                + " " + packs()
                + (written > 0 ? ", wrote " + HumanFormat.size(written) + "," : "")
                + " and saved at least " + HumanFormat.count(saved, "metadata request", "metadata requests")
                + (sum(Status::restarts) > 0 ? " since the daemon last restarted." : ".");
    }

    private String packs() {
        List<String> paths = new ArrayList<>();
        long count = 0;
        for (Status mount : mounts) {
            Status.PacksUsed used = mount.packsUsed();
            if (used != null) {
                // The mounts of two parts of one dataset use the same pack.
                count += used.count()
                        - used.paths().stream().filter(paths::contains).count();
                used.paths().stream().filter(path -> !paths.contains(path)).forEach(paths::add);
            }
        }
        List<String> named = paths.subList(0, Math.min(paths.size(), PACKS_TO_NAME));
        if (count <= 1) {
            return count == 0 ? "without a pack" : "with the pack " + named.get(0);
        }
        return "with " + HumanFormat.count(count) + " packs (" + String.join(", ", named)
                + (count > named.size() ? " and others)" : ")");
    }

    private long sum(ToLongFunction<Status> counter) {
        return mounts.stream().mapToLong(counter).sum();
    }
}
