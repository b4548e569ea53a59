package io.balefs.measure.probe;

import io.balefs.sys.MountEntry;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Caches the mount tables of a job's processes. Under {@code balefs run} a job has its own mount namespace, so its
 * table differs from that of this process. Only one thread may use this class.
 */
final class JobMounts {
    private static final int MAX_PROCESSES = 1024;

    private final Map<Long, List<MountEntry>> byProcess = new HashMap<>();

    List<MountEntry> of(long pid) throws IOException {
        List<MountEntry> mounts = byProcess.get(pid);
        if (mounts == null) {
            if (byProcess.size() == MAX_PROCESSES) {
                byProcess.clear();
            }
            mounts = MountEntry.all(Long.toString(pid));
            byProcess.put(pid, mounts);
        }
        return mounts;
    }
}
