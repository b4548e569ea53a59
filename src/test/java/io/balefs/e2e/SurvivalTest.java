package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Fd;
import io.balefs.util.Await;
import io.balefs.util.Threads;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Readers go on when the daemon is killed or restarted, because the supervisor keeps the mount. */
final class SurvivalTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @ParameterizedTest
    @ValueSource(strings = {"balefs-in-process pack src", "true"})
    void readersOutlastKillsAtRandomMoments(String preparation) throws IOException {
        List<String> names = rig.buildOnce("src", () -> rig.images("src", 1500, 12_000));
        rig.ok(preparation + "; balefs mount src mnt");
        AtomicBoolean done = new AtomicBoolean();
        FutureTask<Boolean> readers = new FutureTask<>(() -> {
            while (!done.get()) {
                for (String name : names) {
                    try (Fd file = Fd.open(rig.path("mnt/" + name).toString(), Fd.O_RDONLY)) {
                        file.dropPages();
                    }
                }
                rig.epoch("mnt", "src", names);
            }
            return true;
        });
        Threads.start("readers", readers);

        Random random = new Random(1);
        for (int i = 0; i < 4; i++) {
            Threads.sleep(random.nextInt(200));
            rig.killDaemon("mnt");
        }
        done.set(true);

        assertThat(Threads.await(readers)).isTrue();
        assertThat(rig.figure("/restarts")).isEqualTo(4);
    }

    @Test
    void openFilesMappingsAndWaitingRequestsOutlastARestart() throws IOException {
        rig.simulate();
        rig.ok(
                "mkdir server/data; cd server/data; head -c 9M /dev/urandom >large; echo first >small; echo waited >waiting");
        rig.settle();
        rig.ok("balefs mount shared/data");
        try (FileChannel large = FileChannel.open(rig.path("shared/data/large"));
                InputStream small = Files.newInputStream(rig.path("shared/data/small"))) {
            MappedByteBuffer mapped = large.map(FileChannel.MapMode.READ_ONLY, 0, large.size());
            long pid = rig.figure("shared/data", "/pid");
            // The path to the mount leads through the source, so the reader enters the mount before the stall.
            rig.ok("""
                    top=$PWD; cd shared/data
                    (until [ -e $top/stalled ]; do sleep 0.05; done; cat waiting >$top/got; touch $top/ended) >/dev/null 2>&1 &""");
            long lookups = rig.figure("shared/data", "/kernel_requests/lookup");
            rig.fault(Rig.STALL, 0);
            rig.ok("touch stalled");
            Await.until(
                    "the daemon takes the lookup",
                    () -> rig.figure("shared/data", "/kernel_requests/lookup") > lookups);
            rig.ok("test ! -e ended; kill -9 " + pid);
            rig.fault(0, 0);
            rig.eventually("ls ended");

            assertThat(rig.ok("cat got")).isEqualTo("waited");
            assertThat(rig.sh("balefs restart shared/data").err()).startsWith("Restarted");
            assertThat(rig.figure("shared/data", "/restarts")).isEqualTo(2);
            assertThat(small).hasContent("first\n");
            assertThat(mapped).isEqualTo(ByteBuffer.wrap(Files.readAllBytes(rig.path("server/data/large"))));
        }
    }

    @Test
    void aDaemonThatCannotComeBackEndsInAnUnmountAndALogLine() throws IOException {
        rig.ok("""
                mkdir -p jvm/bin; printf '#!/bin/sh\\n[ ! -e %s/broken ] || exit 3\\nexec %s "$@"\\n' $PWD $(command -v java) >jvm/bin/java
                chmod +x jvm/bin/java; JAVA_HOME=$PWD/jvm balefs mount src mnt; touch broken""");
        String log = rig.status().required("log_file").asText();

        rig.killDaemon("mnt");

        rig.eventually("! grep \" $PWD/mnt \" /proc/self/mountinfo");
        assertThat(Path.of(log)).content(UTF_8).contains("cannot get back to serving; unmounting");
    }

    @ParameterizedTest
    @ValueSource(strings = {"cache/balefs/index-v1/*/db-*", "cache src.balefs"})
    void openFilesAndDirectoriesOutlastACrashAfterTheLossOf(String lost) throws IOException {
        rig.ok("mkdir src/d; cd src/d; for i in 1 2 3 4 5; do echo $i >$i; done");
        rig.settle();
        rig.ok("balefs-in-process pack src; balefs mount src mnt");

        assertThat(rig.ok("""
                exec 3<mnt/d/1; rm -r %s
                cd mnt/d; kill -9 %d
                cat [5432] - <&3""".formatted(lost, rig.figure("/pid")))).isEqualTo("2\n3\n4\n5\n1");
        assertThat(rig.figure("/restarts")).isEqualTo(1);
    }

    @Test
    void systemdHearsThatItIsReadyAndAlive() throws IOException {
        assertThat(rig.ok("""
                python3 -c '
                import os, socket, subprocess
                systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
                systemd.bind("notify")
                unit = subprocess.Popen("balefs mount --foreground src mnt".split(), env={**os.environ, "NOTIFY_SOCKET": os.path.abspath("notify")})
                while systemd.recv(100) != b"READY=1":
                    pass
                print(os.path.ismount("mnt"), systemd.recv(100).decode())
                unit.terminate()
                print(unit.wait(), os.path.ismount("mnt"))'""")).isEqualTo("True WATCHDOG=1\n143 False");
    }
}
