package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.TaskRank;
import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Divides the packing of a source among the tasks of a job, and finds the task that finishes last. A task's
 * <em>share</em> is the samples whose keys hash to its rank. A task that has packed its share leaves a <em>mark</em>:
 * an empty file, named by its rank, in the pack's directory {@code tasks-ID-of-COUNT}.
 */
final class TaskShares {
    private static final int MAX_RANKS_SHOWN = 20;

    private TaskShares() {}

    static boolean isInShare(Member member, TaskRank task) {
        return new Name(SampleKeys.of(member.path())).hash() % task.size() == task.rank();
    }

    /** Leaves this task's mark, and returns the ranks of the tasks that have left none yet. */
    static List<String> markDone(PackDirectory directory, @Nullable Manifest base, TaskRank task) throws IOException {
        Name name = Name.of("tasks-" + PackNames.generationId(base) + "-of-" + task.size());
        directory.fd().mkdir(name, 0700);
        try (Fd marks = directory.fd().openDirectory(name)) {
            marks.open(Name.of(Integer.toString(task.rank())), Fd.O_WRONLY | Fd.O_CREAT, 0600)
                    .close();
            Set<Name> done = new HashSet<>(marks.names());
            return IntStream.range(0, task.size())
                    .mapToObj(Integer::toString)
                    .filter(rank -> !done.contains(Name.of(rank)))
                    .toList();
        }
    }

    /** Tells the user which tasks the pack is waiting for. */
    static String describeUnfinished(List<String> ranks, TaskRank task) {
        return "The last task to finish publishes the pack. Not yet done: "
                + String.join(", ", ranks.subList(0, Math.min(MAX_RANKS_SHOWN, ranks.size())))
                + ". If one has died, run it alone with --task N/" + task.size() + ".";
    }
}
