package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class ProcessLimitsTest {
    @TempDir
    Path root;

    private void write(String name, String text) throws IOException {
        Files.createDirectories(root.resolve(name).getParent());
        Files.writeString(root.resolve(name), text);
    }

    @Test
    void theThreadLimitIsTheLowestOfUlimitAndEveryEnclosingCgroup() throws IOException {
        assertThat(ProcessLimits.threads(root.toString())).isEqualTo(Long.MAX_VALUE);

        write("proc/self/limits", "Max open files   10   10   files\nMax processes    4096   unlimited   processes\n");
        assertThat(ProcessLimits.threads(root.toString())).isEqualTo(4096);

        write("proc/self/cgroup", "8:pids:/old\n0::/job/step\n");
        write("sys/fs/cgroup/job/step/pids.max", "max\n");
        write("sys/fs/cgroup/job/pids.max", "300\n");
        assertThat(ProcessLimits.threads(root.toString())).isEqualTo(300);

        write("sys/fs/cgroup/pids/old/pids.max", "200\n");
        assertThat(ProcessLimits.threads(root.toString())).isEqualTo(200);
    }

    @Test
    void theMemoryIsTheMachinesUnlessAVersion2CgroupHasLess() throws IOException {
        assertThat(ProcessLimits.memoryBytes(root.toString())).isGreaterThan(1L << 60);

        write("proc/meminfo", "MemTotal:        8000 kB\nMemFree:  10 kB\n");
        write("proc/self/cgroup", "0::/job/step\n");
        write("sys/fs/cgroup/job/step/memory.max", "max\n");
        assertThat(ProcessLimits.memoryBytes(root.toString())).isEqualTo(8000 * 1024);

        write("sys/fs/cgroup/job/memory.max", "5000\n");
        assertThat(ProcessLimits.memoryBytes(root.toString())).isEqualTo(5000);
    }

    @Test
    void theLimitsOnDataAndAddressSpaceCountAsMemory() throws IOException {
        write(
                "proc/self/limits",
                "Max data size   9000   9000   bytes\nMax address space   unlimited   unlimited   bytes\n");
        assertThat(ProcessLimits.memoryBytes(root.toString())).isEqualTo(9000);

        write("proc/self/limits", "Max data size   9000   9000   bytes\nMax address space   8000   8000   bytes\n");
        assertThat(ProcessLimits.memoryBytes(root.toString())).isEqualTo(4000);
    }

    /** A container's own cgroup is mounted at the top, although /proc/self/cgroup gives its path on the host. */
    @Test
    void aVersion1LimitIsFoundInAContainerAndBesideOtherControllers() throws IOException {
        write("proc/self/cgroup", "4:memory:/docker/id\n");
        write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
        assertThat(ProcessLimits.memoryBytes(root.toString())).isEqualTo(7000);

        write("proc/self/cgroup", "4:cpu,memory:/job\n");
        write("sys/fs/cgroup/cpu,memory/memory.limit_in_bytes", "9223372036854771712\n");
        write("sys/fs/cgroup/cpu,memory/job/memory.limit_in_bytes", "6000\n");
        assertThat(ProcessLimits.memoryBytes(root.toString())).isEqualTo(6000);
    }

    @Test
    void freeMemoryIsWhatTheTightestCgroupHasLeftApartFromItsPageCache() throws IOException {
        write("proc/meminfo", "MemTotal: 8000 kB\nMemAvailable: 6000 kB\n");
        assertThat(ProcessLimits.freeMemoryBytes(root.toString(), "7")).isEqualTo(6000 * 1024);

        write("proc/7/cgroup", "0::/job/step\n");
        write("sys/fs/cgroup/job/memory.max", "50000\n");
        write("sys/fs/cgroup/job/memory.current", "40000\n");
        write("sys/fs/cgroup/job/memory.stat", "anon 25000\ninactive_file 10000\nactive_file 5000\n");
        assertThat(ProcessLimits.freeMemoryBytes(root.toString(), "7")).isEqualTo(25_000);

        write("proc/7/cgroup", "4:memory:/job\n");
        write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9000\n");
        write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "8000\n");
        write("sys/fs/cgroup/memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 3000\n");
        assertThat(ProcessLimits.freeMemoryBytes(root.toString(), "7")).isEqualTo(4000);
    }
}
