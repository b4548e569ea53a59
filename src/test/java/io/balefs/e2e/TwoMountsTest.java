package io.balefs.e2e;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.measure.gpu.NodeGpus;
import io.balefs.mount.Daemon;
import io.balefs.mount.Mount;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.mount.supervisor.Supervisor;
import io.balefs.sys.MountEntry;
import io.balefs.util.Await;
import io.balefs.util.Threads;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** One daemon with two mounts: in this JVM, and as a process under the real supervisor. */
class TwoMountsTest {
    private static final int LARGE_BYTES = 24 << 20;

    @RegisterExtension
    final Rig rig = new Rig();

    private List<String> firstNames;
    private List<String> secondNames;

    /** The first dataset is packed and the second is not. Each also has a file that is large enough for readahead. */
    @BeforeEach
    void writeDatasets() throws IOException {
        Rig.requireRoot();
        firstNames = new ArrayList<>(rig.images("first", 300, 8000));
        secondNames = new ArrayList<>(rig.images("second", 300, 8000));
        rig.ok("for d in first second; do head -c " + LARGE_BYTES + " /dev/urandom >$d/large; done");
        firstNames.add("large");
        secondNames.add("large");
        rig.settle();
        rig.ok("balefs pack first");
    }

    private MountSpec spec(String source, String mountPoint) {
        return MountSpec.of(rig.path(source).toString(), rig.path(mountPoint).toString())
                .with(MountOption.CACHE_DIR, rig.path("cache").toString());
    }

    @ParameterizedTest
    @ValueSource(strings = {"false", "true"})
    void closingOneMountUnderLoadLeavesTheOtherServingAndNothingOver(String writable) throws IOException {
        // The JVM keeps a few threads and descriptors of its own after their first use, such as its timer and the jars.
        try (Daemon daemon = Daemon.start(Supervisor.NONE, NodeGpus::new)) {
            daemon.mount(spec("first", "mnt").with(MountOption.WRITABLE, writable))
                    .status();
            rig.epoch("mnt", "first", firstNames);
        }
        rig.ok("rm -r cache");
        Resources beforeDaemon = Resources.now();

        try (Daemon daemon = Daemon.start(Supervisor.NONE, NodeGpus::new)) {
            Mount second = daemon.mount(spec("second", "mnt2").with(MountOption.TTL, "0"));
            Mount first = daemon.mount(
                    spec("first", "mnt").with(MountOption.WRITABLE, writable).with(MountOption.TTL, "0"));
            assertThat(rig.figure("mnt", "/pid"))
                    .isEqualTo(rig.figure("mnt2", "/pid"))
                    .isEqualTo(ProcessHandle.current().pid());
            Process firstReaders = startReaders("mnt", "first");
            Process secondReaders = startReaders("mnt2", "second");
            Await.until("both mounts are being read", () -> lookups(first) > 1000 && lookups(second) > 1000);

            first.close();

            assertThat(Threads.await(firstReaders.onExit()).exitValue())
                    .as("readers of the closed mount fail")
                    .isNotZero();
            assertThat(rig.mounts()).extracting(MountEntry::mountPoint).containsExactly(second.mountPoint());
            long lookupsAtClose = lookups(second);
            Await.until("the other mount goes on serving", () -> lookups(second) > lookupsAtClose + 1000);
            Files.createFile(rig.path("stop"));
            assertThat(Threads.await(secondReaders.onExit()).exitValue())
                    .as("readers of the other mount")
                    .isZero();
            assertThat(second.status().warnings()).isEmpty();
            assertThat(Resources.now().descriptors.values())
                    .noneMatch(target -> target.startsWith(rig.path("first").toString()));
            assertThat(Resources.now().descriptors.values()).containsOnlyOnce("/dev/fuse");

            // The closed mount's place, cache slot and share of the budget can be used again at once.
            Mount again = daemon.mount(spec("first", "mnt"));
            rig.epoch("mnt", "first", firstNames);
            assertThat(again.status().logFile()).isEqualTo(first.stack().logPath());
        }

        assertThat(rig.mounts()).isEmpty();
        beforeDaemon.assertNothingWasAdded();
    }

    @Test
    void aMountThatCannotBeAbortedServesItsLastUserAndThenLeavesNothingOver() throws IOException {
        try (Daemon daemon = Daemon.start(Supervisor.NONE, NodeGpus::new)) {
            Mount mount = daemon.mount(spec("first", "mnt"));
            try (InputStream held = Files.newInputStream(rig.path("mnt/large"))) {
                rig.ok("umount --lazy mnt");
                mount.close();

                assertThat(held.readAllBytes()).isEqualTo(Files.readAllBytes(rig.path("first/large")));
            }
            daemon.awaitNoMounts();

            assertThat(Resources.now().descriptors.values())
                    .noneMatch(target -> target.equals("/dev/fuse")
                            || target.startsWith(rig.path("").toString()));
        }
    }

    private static long lookups(Mount mount) {
        return mount.status().kernelRequests().getOrDefault("lookup", 0L);
    }

    /** Four processes that compare a view with its original until the file "stop" appears. Any error ends them all. */
    private Process startReaders(String view, String original) throws IOException {
        String script =
                "for i in 1 2 3 4; do (until [ -e stop ]; do diff -r $0 $1 || exit; done) & pids=\"$pids $!\"; done; "
                        + "for pid in $pids; do wait $pid || status=1; done; exit $status";
        return new ProcessBuilder("bash", "-c", script, view, original)
                .directory(rig.path("").toFile())
                .redirectInput(new File("/dev/null"))
                .redirectOutput(ProcessBuilder.Redirect.DISCARD)
                .redirectError(ProcessBuilder.Redirect.DISCARD)
                .start();
    }

    /** What this process holds: its balefs threads, its descriptors with their targets, and its mappings of a mount's files. */
    private record Resources(Set<Thread> threads, Map<String, String> descriptors, Set<String> mappings) {
        static Resources now() throws IOException {
            Set<Thread> threads = new HashSet<>(Thread.getAllStackTraces().keySet());
            threads.removeIf(
                    thread -> thread.getName().startsWith("process reaper")); // the JDK's, for this test's scripts
            Map<String, String> descriptors = new HashMap<>();
            for (String number : requireNonNull(new File("/proc/self/fd").list())) {
                try {
                    descriptors.put(
                            number,
                            Files.readSymbolicLink(Path.of("/proc/self/fd", number))
                                    .toString());
                } catch (NoSuchFileException e) {
                    // This was the descriptor of the listing itself.
                }
            }
            Set<String> mappings = new HashSet<>(Files.readAllLines(Path.of("/proc/self/maps")));
            mappings.removeIf(line -> !line.contains("memfd:balefs") && !line.contains("/cache/"));
            return new Resources(threads, descriptors, mappings);
        }

        /** A thread that has been told to end may need a moment to do so. */
        void assertNothingWasAdded() throws IOException {
            for (Thread thread : now().threads) {
                if (!threads.contains(thread)) {
                    Await.until("the thread " + thread.getName() + " ends", () -> !thread.isAlive());
                }
            }
            Resources after = now();
            assertThat(descriptors).containsAllEntriesOf(after.descriptors);
            assertThat(mappings).containsAll(after.mappings);
        }
    }

    @Test
    void theSupervisorHandsEveryMountToASuccessorAndForgetsOneThatHasEnded() throws IOException {
        // The supervisor starts this launcher first with the test's arguments, and after a crash with those of
        // "resume".
        Files.writeString(rig.path("launcher"), """
                #!/bin/sh
                [ "$1" != resume ] || exec "$PROJECT/bin/balefs" "$@"
                export BALEFS_LAUNCHER="$0"
                exec java -Djava.library.path="$PROJECT/target/lib/native" -XX:TieredStopAtLevel=1 \\
                  -cp "$PROJECT/target/test-classes:$PROJECT/target/lib/balefs.jar" '%s' "$@"
                """.formatted(TwoMountDaemon.class.getName()));
        rig.ok("""
                chmod +x launcher
                ($PROJECT/target/lib/balefs-supervisor mount $PWD/launcher first mnt second mnt2 && touch ended) >log 2>&1 3>&- &
                until grep -q ready log; do kill -0 $!; sleep 0.05; done""");
        try (InputStream heldInFirst = Files.newInputStream(rig.path("mnt/large"));
                InputStream heldInSecond = Files.newInputStream(rig.path("mnt2/large"))) {
            rig.killDaemon("mnt");

            assertThat(heldInFirst.readAllBytes()).isEqualTo(Files.readAllBytes(rig.path("first/large")));
            assertThat(heldInSecond.readAllBytes()).isEqualTo(Files.readAllBytes(rig.path("second/large")));
        }
        assertThat(rig.figure("mnt2", "/restarts")).isEqualTo(1);
        assertThat(rig.figure("mnt", "/ttl_seconds")).isEqualTo(60);
        assertThat(rig.figure("mnt2", "/ttl_seconds")).isEqualTo(7);

        String supervisor = rig.processes().split(" ", 2)[0];
        rig.ok("balefs unmount mnt");
        rig.eventually("[ $(ls -l /proc/" + supervisor + "/fd | grep -c /dev/fuse) = 1 ]");
        rig.ok("balefs restart mnt2");

        rig.epoch("mnt2", "second", secondNames);
        assertThat(rig.figure("mnt2", "/restarts")).isEqualTo(2);
        rig.ok("balefs unmount mnt2");
        rig.eventually("test -e ended");
    }

    /** A daemon for SOURCE MOUNTPOINT SOURCE MOUNTPOINT, which no command offers. */
    static final class TwoMountDaemon {
        private TwoMountDaemon() {}

        public static void main(String[] paths) throws IOException {
            try (Daemon daemon = Daemon.start(NativeSupervisor.connect(), NodeGpus::new)) {
                daemon.mount(MountSpec.of(paths[0], paths[1]));
                daemon.mount(MountSpec.of(paths[2], paths[3]).with(MountOption.TTL, "7s"));
                System.out.println("ready");
                daemon.awaitNoMounts();
            }
        }
    }
}
