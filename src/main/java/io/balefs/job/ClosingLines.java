package io.balefs.job;

import io.balefs.control.Status;
import io.balefs.mount.Adviser;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * What {@code balefs run} says when the job has ended: one line on what the mounts did, and perhaps one of advice.
 *
 * @param linkedDirectories the sources that {@code --follow-links} has added
 */
record ClosingLines(List<Status> mounts, List<String> linkedDirectories, int exitStatus) {
    private static final int FEW_REQUESTS = 100;

    Status.@Nullable Advice advice() {
        return Adviser.forJob(mounts, mount -> !linkedDirectories.contains(mount.source()), exitStatus != 0);
    }

    List<String> toList() {
        Status.Advice advice = advice();
        return advice == null ? List.of(summary()) : List.of(summary(), advice.message());
    }

    private String summary() {
        // What a read-only mount has written is the pack of --auto-pack, and not the job's.
        long written = sum(mount -> mount.writable() ? mount.sourceLoad().bytesWritten() : 0);
        return "served " + HumanFormat.count(sum(mount -> mount.served().filesServed()), "file", "files") + " "
                + packs()
                + (written > 0 ? ", wrote " + HumanFormat.size(written) + "," : "")
                + " and saved " + requestsSaved()
                + (sum(Status::restarts) > 0 ? " since the daemon last restarted." : ".") + sharing();
    }

    /** The other nodes of a job that has ended may have left already, so the group is given at its largest. */
    private String sharing() {
        List<Status.Cluster> clusters =
                mounts.stream().map(Status::cluster).filter(Objects::nonNull).toList();
        if (clusters.isEmpty()) {
            return "";
        }
        int members =
                clusters.stream().mapToInt(Status.Cluster::mostMembers).max().orElseThrow();
        if (members <= 1) {
            boolean failed =
                    clusters.stream().anyMatch(cluster -> cluster.state().equals("failed"));
            return members == 1
                    ? " No other node was in the cluster."
                    : failed
                            ? " This node could not join the cluster."
                            : " The job ended before this node had joined the cluster.";
        }
        return " In a group of " + members + " nodes, this one read "
                + HumanFormat.size(clusters.stream()
                        .mapToLong(Status.Cluster::bytesFromPeers)
                        .sum())
                + " from peers and "
                + HumanFormat.size(sum(mount -> mount.sourceLoad().bytesRead())) + " from the source, and sent "
                + HumanFormat.size(clusters.stream()
                        .mapToLong(Status.Cluster::bytesToPeers)
                        .sum()) + " to peers.";
    }

    /** The daemon does not hear whether the job reads a file that was put into memory ahead of it. */
    private String requestsSaved() {
        long requests = sum(mount -> mount.sourceLoad().metadataRequests());
        // A mount that has saved nothing may have cost requests, which count against the savings of the others.
        long costs = sum(mount ->
                mount.served().requestsSaved() > 0 ? 0 : mount.sourceLoad().metadataRequests());
        long certain = Math.max(0, sum(mount -> mount.served().requestsSaved()) - costs);
        long likely = sum(mount -> mount.served().filesServed()) - requests;
        return "at least " + HumanFormat.count(certain, "metadata request", "metadata requests")
                + (likely > 2 * certain + FEW_REQUESTS
                        ? " (" + HumanFormat.count(likely) + " if the job read every file served)"
                        : "");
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
        if (count <= 1) {
            return count == 0 ? "without a pack" : "with the pack " + paths.get(0);
        }
        return "with " + HumanFormat.count(count) + " packs (" + paths.get(0) + " and "
                + (count == 2 ? paths.get(1) : HumanFormat.count(count - 1) + " more") + ")";
    }

    private long sum(ToLongFunction<Status> counter) {
        return mounts.stream().mapToLong(counter).sum();
    }
}
