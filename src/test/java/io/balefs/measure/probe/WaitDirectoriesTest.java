package io.balefs.measure.probe;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Threads;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

class WaitDirectoriesTest {
    @TempDir
    Path scratch;

    private static MountEntry mount(String mountPoint) {
        return new MountEntry("", "/", mountPoint, "nfs", "server:/", "rw");
    }

    @Test
    void aFewWaitsElsewhereDoNotWidenTheDataset() {
        DirectoryTally tally = new DirectoryTally(mount("/shared"));
        for (int label = 0; label < 20_000; label++) {
            tally.add("/shared/data/images/" + label, 1);
        }
        tally.add("/shared/python/lib", 500);
        assertThat(tally.result().directory().path()).isEqualTo("/shared/data/images");
    }

    @Test
    void waitsThatAreSpreadOverAMountGiveItsMountPoint() {
        DirectoryTally tally = new DirectoryTally(mount("/"));
        tally.add("/a", 1);
        tally.add("/b/c", 1);
        assertThat(tally.result()).isEqualTo(new DirectoryWait(new MountedDirectory(mount("/"), "/"), 2));
    }

    @Test
    @Timeout(60)
    void aPathThroughASymlinkCountsForTheMountThatItLeadsTo() throws IOException {
        Path real = Files.createDirectory(scratch.resolve("real")).toRealPath();
        Path link = Files.createSymbolicLink(scratch.resolve("link"), real);
        MountEntry shared = mount(real.toString());
        try (WaitDirectories directories = WaitDirectories.start()) {
            directories.add(
                    new ThreadState(ThreadActivity.METADATA, link + "/file", false), List.of(mount("/"), shared), 1);
            while (directories.busiest(false).isEmpty()) {
                Threads.sleep(1);
            }
            assertThat(directories.busiest(false))
                    .contains(new DirectoryWait(new MountedDirectory(shared, real.toString()), 1));
        }
    }

    private static String readOwnArgument(int descriptor, String path) {
        try (NativeBuffer memory = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES)) {
            memory.bytes().put(0, (path + "\0more").getBytes(UTF_8));
            return PathArgument.read("/proc/self", descriptor, memory.address(0));
        }
    }

    @Test
    void aCallsPathIsReadFromMemoryAndMadeAbsolute() throws IOException {
        String real = scratch.toRealPath().toString();
        try (Fd directory = Fd.open(real, Fd.O_PATH)) {
            assertThat(readOwnArgument(directory.number(), "/data/./a")).isEqualTo("/data/a");
            assertThat(readOwnArgument(directory.number(), "a/b")).isEqualTo(real + "/a/b");
            assertThat(readOwnArgument(directory.number(), "")).isEqualTo(real);
        }
        assertThat(readOwnArgument(Fd.CWD.number(), "a")).isEqualTo(LocalPaths.real(".") + "/a");
    }

    @Test
    void aPathThatCannotBeReadIsUnknown() {
        assertThat(PathArgument.read("/proc/self", Fd.CWD.number(), 0)).isNull();
        assertThat(PathArgument.read(scratch.toString(), Fd.CWD.number(), 0)).isNull();
    }
}
