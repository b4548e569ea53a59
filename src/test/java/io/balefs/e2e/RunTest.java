package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** {@code balefs run}: the job sees the mount, behaves as if it ran by itself, and leaves nothing behind. */
final class RunTest {
    /** Prints how many processes of balefs or of its job are still running. $TMPDIR marks this test's processes. */
    static final String COUNT_PROCESSES =
            "grep -lsz \"^TMPDIR=$PWD/tmp\" /proc/[0-9]*/environ | sed s/environ/comm/ | xargs cat 2>/dev/null | grep -cE 'java|balefs|witness|tail' || true";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.ok("echo hello >src/file");
    }

    private void assertNothingIsLeft() throws IOException {
        assertThat(rig.ok(COUNT_PROCESSES)).isEqualTo("0");
        assertThat(rig.mounts()).isEmpty();
        assertThat(rig.ok("ls -A tmp")).isEmpty();
    }

    @Test
    void theCommandAloneSeesTheMountAtTheDatasetsPath() throws IOException {
        String seen = rig.ok("""
                unset BALEFS_JAVA_OPTS # which make coverage sets
                cd src
                echo input | balefs run . -- sh -c 'cat - file <&0; cat <&5; stat -f -c %T . | cut -c1-4; [ "$BALEFS_ROOT" = "$PWD" ] && [ "$0" = "$PWD" ] &&
                    grep -c "$PWD" /proc/$PPID/mountinfo /proc/self/mountinfo -h; balefs status . | head -n 1 | cut -d" " -f2; env -u BALEFS_DEFAULTS | grep -c ^BALEFS' {} 5<<<inherited""");

        assertThat(seen.lines()).containsExactly("input", "hello", "inherited", "fuse", "0", "1", "on", "1");
        assertNothingIsLeft();
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "src -- sh -c 'exit 7' | 7",
                "src -- sh -c 'kill -SEGV $$' | 139",
                "src -- no-such-program | 127",
                "src | 2",
                "--ttl soon --fallback raw src -- true | 2",
                "nowhere -- true | 1",
                "--no-namespace src -- true | 1"
            })
    void theExitStatusSaysWhatHappened(String arguments, int status) throws IOException {
        assertThat(rig.sh("balefs run " + arguments + " || exit $?").status()).isEqualTo(status);
        assertNothingIsLeft();
    }

    @Test
    void aSignalReachesTheCommandWhichStillHasItsMount() throws IOException {
        Rig.Run run = rig.sh("""
                balefs run src -- sh -c 'trap "cat src/file; exit 5" TERM; touch started; while :; do sleep 0.05; done' &
                until [ -e started ]; do sleep 0.05; done; kill $!; wait $!""");

        assertThat(run.status()).isEqualTo(5);
        assertThat(run.out()).isEqualTo("hello");
        assertNothingIsLeft();
    }

    @ParameterizedTest
    @ValueSource(
            strings = {"each_signal_arrives_once_and_spares_the_mount", "the_runner_stops_and_continues_with_the_job"})
    void signalsActAsIfTheJobRanAlone(String scenario) throws IOException {
        Rig.Run run = rig.sh("python3 -B $PROJECT/src/test/python/signals.py " + scenario);

        assertThat(run).isEqualTo(new Rig.Run(0, "passed", ""));
        assertNothingIsLeft();
    }

    @Test
    void theJobKeepsItsSignalSettingsItsLimitsAndItsJavaOptions() throws IOException {
        rig.ok("""
                cat >show <<'END'
                import os, resource, signal, sys
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGRTMIN])
                signal.signal(signal.SIGHUP, signal.SIG_IGN)
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)
                resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
                os.environ.update(JAVA_TOOL_OPTIONS="-Xbad 'a  b'", _JAVA_OPTIONS="-Xmx1k", JDK_JAVA_OPTIONS="--bad")
                pattern = "^Sig[BI]|^Max|[A-Z_]*JAVA_(TOOL_OPTIONS|OPTIONS|SR_SIGNUM)="
                files = [f"/proc/self/{name}" for name in ("status", "limits", "environ")]
                os.execvp(sys.argv[1], sys.argv[1:] + ["grep", "-hoaE", f"({pattern})[[:print:][:blank:]]*"] + files)
                END""");

        assertThat(rig.ok("python3 show balefs run src -- | sort"))
                .isEqualTo(rig.ok("python3 show env | sort"))
                .contains("_JAVA_OPTIONS=-Xmx1k", "SigBlk");
    }

    @Test
    void aWatchedCommandGetsTheJavaOptionsThatBalefsIgnores() throws IOException {
        rig.sh("""
                unset JDK_JAVA_OPTIONS
                JAVA_TOOL_OPTIONS='-Xbad "$a"' _JAVA_OPTIONS= balefs diagnose -- sh -c 'env >seen'""");

        assertThat(rig.ok("grep -E 'JAVA_[A-Z_]*OPTIONS|SAVED' seen").lines())
                .containsExactlyInAnyOrder("JAVA_TOOL_OPTIONS=-Xbad \"$a\"", "_JAVA_OPTIONS=");
    }

    @Test
    void theNextRunClearsADeadPrivateMountAndLeavesALiveOne() throws IOException {
        rig.ok("""
                hold() { balefs run --no-namespace src -- sh -c "echo {} >$1.new; mv $1.new $1; until [ -e end ]; do sleep 0.05; done; cat {}/file" & }
                hold live >live.out; live=$!
                hold dead; dead=$!
                until [ -e live -a -e dead ]; do sleep 0.05; done
                daemon=$(balefs-in-process status "$(<dead)" --json | grep -oP 'pid" : \\K\\d+')
                kill -9 $(awk '/^PPid/ { print $2 }' /proc/$daemon/status) $daemon $dead
                while stat -f "$(<dead)"; do sleep 0.05; done

                balefs run src -- true
                ls -d $PWD/tmp/* >left
                touch end; wait $live""");

        assertThat(rig.ok("cat left")).isEqualTo(rig.ok("cat live"));
        assertThat(rig.ok("cat live.out")).isEqualTo("hello");
        assertNothingIsLeft();
    }

    @Test
    void theCommandHasTheTerminal() throws IOException {
        assertThat(rig.ok("""
                python3 -c '
                import os, pty, signal
                pid, terminal = pty.fork()
                if pid == 0:
                    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background inherits it ignored
                    os.execlp("balefs", "balefs", "run", "src", "--", "sh", "-c", "trap \\"cat src/file; exit 9\\" INT; test -t 0 && echo ready; while :; do sleep 0.05; done")
                while b"ready" not in os.read(terminal, 100):
                    pass
                os.write(terminal, b"\\x03")
                print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), b"hello" in os.read(terminal, 100))'""")).isEqualTo("9 True");
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "src -- sh -c 'tail -f {}/file >started & wait'",
                "--no-namespace src -- sh -c 'exec tail -f {}/file >started'"
            })
    void nothingOutlastsASigkill(String arguments) throws IOException {
        rig.ok("balefs run " + arguments + " & until [ -s started ]; do sleep 0.05; done; kill -9 $!");

        rig.eventually("[ $(" + COUNT_PROCESSES + ") = 0 ]");
        assertNothingIsLeft();
    }

    @Test
    void aJobOutlastsItsDaemon() throws IOException {
        assertThat(rig.ok("""
                balefs run src -- bash -c 'exec 3<src/file; kill -9 $(balefs status src --json | grep -oP "pid\\" : \\K\\d+"); cat <&3'""")).isEqualTo("hello");
        assertNothingIsLeft();
    }

    @Test
    void withoutANamespaceTheCommandMustBeAbleToFindTheMount() throws IOException {
        rig.ok("echo 'cat $BALEFS_ROOT/file; echo $BALEFS_ROOT' >job.sh");

        assertThat(rig.ok("balefs run --no-namespace src -- sh job.sh"))
                .startsWith("hello\n" + rig.path("tmp/balefs-run-"));
        assertThat(rig.sh("balefs run --no-namespace src -- cat src/file").err())
                .contains("would not learn");
        assertNothingIsLeft();
    }

    @Test
    void theFallbackRunsOnTheRawPathWithAWarning() throws IOException {
        Rig.Run run = rig.sh("balefs run --fallback raw --cache-dir src/cache src -- cat {}/file");

        assertThat(run.out()).isEqualTo("hello");
        assertThat(run.err()).contains("inside the source", "warning: running on the raw path");
    }

    @Test
    void eightRunAtOnce() throws IOException {
        assertThat(rig.ok(
                                "for i in {1..8}; do balefs run src -- sh -c \"touch $i.up; until [ \\$(ls *.up | wc -l) = 8 ]; do sleep 0.1; done; cat src/file\" & done; wait")
                        .lines())
                .hasSize(8)
                .containsOnly("hello");
        assertNothingIsLeft();
    }
}
