package io.balefs.util;

import io.balefs.sys.FdStreams;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** The limits on this process's threads and memory, from its resource limits and from every cgroup that encloses it. */
public final class ProcessLimits {
    private ProcessLimits() {}

    static long memoryBytes() {
        return memoryBytes("");
    }

    /**
     * The lowest of the machine's memory, the cgroups' limits, {@code ulimit -d} and half of {@code ulimit -v}. Only half
     * of the address space counts, because the JVM reserves much that it never uses. The files are read below {@code root}.
     */
    static long memoryBytes(String root) {
        long machineKib = lowest(firstWordAfter("MemTotal:", root + "/proc/meminfo"));
        long machineBytes = Math.min(machineKib, Long.MAX_VALUE / 1024) * 1024;
        long cgroupBytes = lowest(cgroupValues(root, "memory", "memory.max", "memory.limit_in_bytes"));
        long dataBytes = lowest(firstWordAfter("Max data size", root + "/proc/self/limits"));
        long addressSpaceBytes = lowest(firstWordAfter("Max address space", root + "/proc/self/limits"));
        return Math.min(Math.min(machineBytes, cgroupBytes), Math.min(dataBytes, addressSpaceBytes / 2));
    }

    /**
     * How much more page cache a process can have: the machine's available memory, or less if a cgroup that encloses the
     * process has less room. Pages that are cached already count as free, because the kernel can drop them.
     *
     * @param process an id, or "self". A process that cannot be examined has only the machine's limit
     */
    public static long freeMemoryBytes(String process) {
        return freeMemoryBytes("", process);
    }

    static long freeMemoryBytes(String root, String process) {
        long free =
                Math.min(lowest(firstWordAfter("MemAvailable:", root + "/proc/meminfo")), Long.MAX_VALUE / 1024) * 1024;
        for (Cgroup group : cgroups(root, process, "memory")) {
            long limit = Math.min(
                    lowest(group.lines("memory.max", "memory.limit_in_bytes")),
                    lowest(lines(group.path + "/memory.high")));
            long used = lowest(group.lines("memory.current", "memory.usage_in_bytes"));
            if (used != Long.MAX_VALUE) {
                String prefix = group.isVersion2 ? "" : "total_";
                for (String cached : List.of("active_file ", "inactive_file ")) {
                    used -= firstWordAfter(prefix + cached, group.path + "/memory.stat").stream()
                            .mapToLong(Long::parseLong)
                            .sum();
                }
                free = Math.min(free, limit - Math.max(0, used));
            }
        }
        return Math.max(0, free);
    }

    public static long threads() {
        return threads("");
    }

    /** The lowest of {@code ulimit -u} and the cgroups' {@code pids.max}. The files are read below {@code root}. */
    static long threads(String root) {
        return Math.min(
                lowest(firstWordAfter("Max processes", root + "/proc/self/limits")),
                lowest(cgroupValues(root, "pids", "pids.max", "pids.max")));
    }

    private static List<String> firstWordAfter(String label, String path) {
        List<String> words = new ArrayList<>();
        for (String line : lines(path)) {
            if (line.startsWith(label)) {
                words.add(line.substring(label.length()).strip().split(" ", 2)[0]);
            }
        }
        return words;
    }

    /** The directory of a cgroup. */
    private record Cgroup(String path, boolean isVersion2) {
        List<String> lines(String fileInV2, String fileInV1) {
            return ProcessLimits.lines(path + "/" + (isVersion2 ? fileInV2 : fileInV1));
        }
    }

    /** The contents of one of a controller's files in this process's cgroup and in each cgroup above that one. */
    private static List<String> cgroupValues(String root, String controller, String fileInV2, String fileInV1) {
        List<String> values = new ArrayList<>();
        for (Cgroup group : cgroups(root, "self", controller)) {
            values.addAll(group.lines(fileInV2, fileInV1));
        }
        return values;
    }

    /** A process's cgroup for a controller, and each cgroup above that one. */
    private static List<Cgroup> cgroups(String root, String process, String controller) {
        List<Cgroup> groups = new ArrayList<>();
        for (String line : lines(root + "/proc/" + process + "/cgroup")) {
            // A line is "ID:CONTROLLERS:PATH", with commas between controllers. Version 2 of cgroups names none.
            String[] fields = line.split(":", 3);
            if (fields.length == 3
                    && (fields[1].isEmpty() || List.of(fields[1].split(",", -1)).contains(controller))) {
                String path = root + "/sys/fs/cgroup/" + fields[1];
                for (String name : fields[2].split("/", -1)) {
                    path += "/" + name;
                    groups.add(new Cgroup(path, fields[1].isEmpty()));
                }
            }
        }
        return groups;
    }

    private static long lowest(List<String> limits) {
        long lowest = Long.MAX_VALUE;
        for (String limit : limits) {
            try {
                lowest = Math.min(lowest, Long.parseLong(limit));
            } catch (NumberFormatException e) {
                // The files say "unlimited" or "max" where there is no limit.
            }
        }
        return lowest;
    }

    private static List<String> lines(String path) {
        try {
            return FdStreams.readText(path).lines().toList();
        } catch (IOException e) {
            return List.of();
        }
    }
}
