package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/**
 * What a writable mount does that cannot be compared with a plain directory: its load on the source, the errors it
 * passes on, and its crashes.
 */
final class WritableTest {
    /**
     * Runs Python with three helpers: {@code result} returns a call's value or the name of its errno, {@code fault} sets
     * the fault of simfs as {@link Rig#fault} does, and {@code daemon} returns the process id of the daemon of mnt.
     */
    private static final String PYTHON = """
            python3 - <<'END'
            import errno, fcntl, json, os, struct, subprocess, threading, time
            def result(work, *arguments):
                try:
                    return work(*arguments)
                except OSError as error:
                    return errno.errorcode[error.errno]
            def fault(number):
                with open("simfs-state", "r+b", 0) as state:
                    os.pwrite(state.fileno(), struct.pack("qq", number, 0), 32)
            def daemon():
                return json.loads(subprocess.check_output("balefs-in-process status mnt --json".split()))["pid"]
            %s
            END""";

    @RegisterExtension
    final Rig rig = new Rig();

    private Stream<String> python(String script) throws IOException {
        return rig.ok(PYTHON.replace("%s", script)).lines();
    }

    private void mountSimulated(String preparation) throws IOException {
        rig.simulate();
        rig.ok("mkdir -p server/data; cd server/data; " + preparation);
        rig.settle();
        rig.ok("balefs-in-process pack shared/data; balefs mount shared/data mnt --writable --check-rate 0");
    }

    @Test
    void theSourcesErrorsReachTheCaller() throws IOException {
        mountSimulated("echo old >old");
        assertThat(python("""
                fd = os.open("mnt/new", os.O_WRONLY | os.O_CREAT)
                os.write(fd, b"taken")
                for number, work in ((errno.ENOSPC, lambda: os.write(fd, b"refused")), (errno.EIO, lambda: os.fsync(fd)),
                                     (errno.EDQUOT, lambda: os.mkdir("mnt/directory")), (errno.EDQUOT, lambda: os.close(fd)),
                                     (errno.EROFS, lambda: open("mnt/old", "w"))):
                    fault(number)
                    print(result(work))
                    fault(0)
                print(open("mnt/new").read(), open("mnt/old").read(), end="")
                """)).containsExactly("ENOSPC", "EIO", "EDQUOT", "EDQUOT", "EROFS", "taken old");
    }

    @Test
    void writingBesideADatasetLeavesItCachedAndRenamingItCostsLittle() throws IOException {
        rig.ok("mkdir -p server/data/empty");
        List<String> names = rig.images("server/data/train", 1200, 3000);
        mountSimulated("mkdir ckpt");
        rig.ok("echo labels >mnt/train.cache; echo weights >mnt/ckpt/0.pt");
        assertThat(rig.load(() -> rig.epoch("mnt/train", "server/data/train", names))
                        .metadataRequests())
                .isLessThan(100);

        long before = rig.figure("/source_load/metadata_requests");
        rig.ok("mv mnt/train mnt/moved");
        assertThat(rig.figure("/source_load/metadata_requests") - before).isLessThan(50);
        rig.epoch("mnt/moved", "server/data/moved", names);
    }

    @Test
    void aLargeWriteIsOneRequestAndLivePathsFollowTheSource() throws IOException {
        rig.ok("mkdir src/logs; echo one >src/logs/old");
        rig.settle();
        rig.ok(
                "balefs mount src mnt --writable --live logs; dd if=/dev/urandom of=mnt/large bs=1M count=40; cmp {src,mnt}/large");
        JsonNode status = rig.status();
        assertThat(status.requiredAt("/kernel_requests/write").asLong()).isEqualTo(40);
        assertThat(status.requiredAt("/kernel_requests/getxattr").asLong()).isLessThan(3);
        assertThat(status.requiredAt("/source_load/bytes_written").asLong()).isEqualTo(40 << 20);

        assertThat(rig.ok(
                                "cd mnt/logs; ls; cat old; test ! -e new; echo two | tee -a ../../src/logs/{old,new} >/dev/null; ls; cat old new")
                        .lines())
                .containsExactly("old", "one", "new", "old", "one", "two", "two");
    }

    @Test
    void afterACrashReadersGoOnAndWritersGetAnError() throws IOException {
        mountSimulated("mkdir sub; echo packed | tee sub/packed >locked");
        assertThat(python("""
                packed = os.open("mnt/sub/packed", os.O_RDONLY | os.O_DIRECT)
                os.rename("mnt/sub", "mnt/moved")
                writer = os.open("mnt/moved/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
                os.write(writer, b"acknowledged")
                reader, listing = os.open("mnt/moved/log", os.O_RDONLY), os.scandir("mnt/moved")
                locker = os.open("mnt/locked", os.O_RDONLY)
                fcntl.flock(locker, fcntl.LOCK_EX)
                print(subprocess.run("balefs restart mnt".split(), capture_output=True, text=True).stderr, end="")
                pid = daemon()
                fault(-1)
                change = threading.Thread(target=lambda: print(result(os.write, writer, b" in flight")))
                change.start()
                time.sleep(0.5)
                os.kill(pid, 9)
                fault(0)
                change.join()
                print(result(os.write, writer, b" late"), result(os.close, writer), result(os.read, locker, 9))
                print(os.read(packed, 4096), os.read(reader, 12), sorted(entry.name for entry in listing))
                print(open("mnt/moved/log").read() in ("acknowledged", "acknowledged in flight"))
                open("server/data/moved/theirs", "w").close()
                with open("mnt/locked", "w") as again:
                    print(fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB), os.path.exists("mnt/moved/theirs"))
                """))
                .containsExactly(
                        "balefs: 2 files are open for writing or locked, and would fail with EIO; restart when the job has closed them",
                        "EIO",
                        "EIO EIO EIO",
                        "b'packed\\n' b'acknowledged' ['log', 'packed']",
                        "True",
                        "None True");
        assertThat(rig.sh("balefs restart mnt").err()).startsWith("Restarted");
    }

    @Test
    void noAcknowledgedAppendIsLostOrRepeatedByKills() throws IOException {
        rig.ok("balefs mount src mnt --writable");
        assertThat(python("""
                def kill():
                    for pause in (0.05, 0.13, 0.2):
                        pid = daemon()
                        time.sleep(pause)
                        os.kill(pid, 9)
                        while os.path.exists(f"/proc/{pid}"):
                            time.sleep(0.01)
                def append(number):
                    with open(f"mnt/{number % 2}", "ab", 0) as file:
                        file.write(b"%d\\n" % number)
                killer = threading.Thread(target=kill)
                killer.start()
                outcomes = []
                while killer.is_alive() or outcomes[-1]:
                    outcomes.append(result(append, len(outcomes)))
                found = sorted(int(line) for name in "01" for line in open(f"src/{name}"))
                print(set(outcomes) <= {None, "EIO"}, len(found) == len(set(found)))
                print({number for number, error in enumerate(outcomes) if not error} - set(found))
                """)).containsExactly("True True", "set()");
    }

    @Test
    void eachUserWritesAsThemselvesAndNoSymlinkLeadsOutside() throws IOException {
        Rig.requireRoot();
        rig.ok(
                "mkdir -m 1777 src/open outside; mkdir -m 2770 src/team; chgrp 700 src/team; echo root | tee src/open/roots >outside/file; mkdir -m 777 src/swap; echo in >src/swap/file");
        rig.settle();
        rig.ok("balefs mount src mnt --writable --allow-other; cat mnt/swap/file");
        String member = "setpriv --reuid 61235 --regid 61235 --groups 700 ";
        rig.ok(Rig.AS_STRANGER + "sh -c 'echo a >mnt/open/own; chmod 4755 mnt/open/own; echo b >>mnt/open/own'; "
                + member + "mkdir mnt/team/made");
        assertThat(rig.ok("stat -c '%u %g %a' src/open/own src/team/made").lines())
                .containsExactly("61234 61234 755", "61235 700 2755");
        for (String forbidden :
                List.of("touch mnt/team/no", "rm -f mnt/open/roots", "tee mnt/open/roots", "chown 0 mnt/open/own")) {
            assertThat(rig.sh(Rig.AS_STRANGER + forbidden).err()).containsPattern("Permission denied|not permitted");
        }

        Rig.Run swapped = rig.sh(
                "cd mnt/swap; mv ../../src/swap ../../src/away; ln -s ../outside ../../src/swap; echo no >file || echo no >new || mkdir new");
        assertThat(swapped.err()).contains("Stale file handle");
        assertThat(rig.ok("cat outside/*")).isEqualTo("root");
    }

    @Test
    void aCachedHandleNeverLeadsToTheFileThatTookItsPlace() throws IOException {
        Rig.requireRoot();
        rig.ok("echo public >src/file");
        rig.settle();
        rig.ok("balefs mount src mnt --writable --allow-other");
        Rig.Run run = rig.sh("exec 7< <(" + Rig.AS_STRANGER + """
                sh -c 'exec <mnt/file; echo open; until [ -e swapped ]; do sleep 0.05; done; flock -s 0; cat; echo cat $?')
                read opened <&7; echo $opened
                rm src/file; (umask 077; echo secret >src/file); touch swapped; cat <&7""");

        assertThat(run.status()).isZero();
        assertThat(run.out().lines().toList())
                .as(run.err())
                .isIn(List.of("open", "public", "cat 0"), List.of("open", "cat 1"));
        assertThat(run.err()).containsPattern("flock: .*(Stale file handle|Permission denied)");
    }

    @Test
    void aFileThatWasReadBeforeTheFirstWriteFollowsOtherNodesAfterIt() throws IOException {
        rig.ok("echo one >src/latest");
        rig.settle();
        rig.ok(
                "balefs mount src mnt --writable; cat mnt/latest; touch mnt/rank1; sleep 0.2; echo two >src/next; mv src/next src/latest");
        assertThat(rig.ok("cat mnt/latest")).isEqualTo("two");
    }

    @Test
    void aFileThatIsPackedWhileItIsOpenShowsItsLaterWrites() throws IOException {
        assertThat(rig.ok("""
    balefs mount src mnt --writable --freshness frozen; exec 7>mnt/log; echo one >&7; sleep 1.1
    balefs-in-process pack src >&2 7>&-; balefs-in-process refresh mnt >&2 7>&-; echo two >&7; exec 7>&-; balefs-in-process unmount mnt
    balefs mount src mnt --freshness frozen; cat mnt/log""")).isEqualTo("one\ntwo");
    }

    @Test
    void whatCannotBeWrittenIsRefused() throws IOException {
        Rig.Run transport = rig.sh("balefs mount src mnt --writable --transport jnr-fuse");
        assertThat(transport.status()).isEqualTo(2);
        assertThat(transport.err()).contains("--writable needs the kernel transport");
        assertThat(rig.sh("echo a >src/a; balefs-in-process pack src; balefs mount src.balefs mnt --writable")
                        .err())
                .contains("is itself a pack");
    }
}
