package io.balefs.measure.probe;

import io.balefs.sys.MountEntry;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The mounts as a job's processes see them, which under {@code balefs run} is not as this process does. For one thread. */
final class JobMounts {
    private static final int MAX_PROCESSES = 1024;

    private final Map<Long, List<MountEntry>> byProcess = new HashMap<>();

    @Nullable
    MountEntry holding(long pid, String path) throws IOException {
        List<MountEntry> mounts = byProcess.get(pid);
        if (mounts == null) {
            if (byProcess.size() == MAX_PROCESSES) {
                byProcess.clear();
            }
            mounts = MountEntry.all(Long.toString(pid));
            byProcess.put(pid, mounts);
        }
        return MountEntry.holding(path, mounts.stream()).orElse(null);
    }
}
