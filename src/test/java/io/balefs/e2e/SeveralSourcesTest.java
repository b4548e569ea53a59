package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** One {@code balefs run} with several sources, and the words that tell the sources from the command. */
final class SeveralSourcesTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSources() throws IOException {
        rig.ok(
                "mkdir -p val src/runs/out src/part; echo train >src/file; echo val >val/file; echo part >src/part/file");
    }

    @Test
    void oneDaemonServesEverySourceAtItsOwnPathWithOneMetricsPort() throws IOException {
        rig.settle(); // each lookup of a younger file gives a new version
        int port;
        try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            port = free.getLocalPort();
        }
        String seen = rig.ok("""
                balefs run --metrics %d --report report.json --writable-source src/runs/out src/part val src val -- sh -ec '
                    cat {}/file {root2}/file $BALEFS_ROOT_3/file $BALEFS_ROOT_4/file; echo saved >{root5}/checkpoint
                    touch src/new 2>&1 | grep -o Read-only; echo {root6}
                    python3 -c "import urllib.request as r; print(r.urlopen(\\"http://127.0.0.1:%d/metrics\\").read().decode())" |
                        grep -c ^balefs_restarts_total'""".formatted(port, port));

        assertThat(seen.lines()).containsExactly("part", "val", "train", "val", "Read-only", "{root6}", "4");
        assertThat(rig.ok("cat src/runs/out/checkpoint")).isEqualTo("saved");
        JsonNode mounts = rig.json("cat report.json").get("mounts");
        assertThat(mounts.findValuesAsText("source"))
                .map(path -> rig.path("").relativize(rig.path(path)).toString())
                .containsExactly("val", "src", "src/part", "src/runs/out");
        assertThat(mounts.findValuesAsText("pid"))
                .containsOnly(mounts.at("/0/pid").asText());
        assertThat(mounts.findValuesAsText("writable")).containsExactly("false", "false", "false", "true");
        assertThat(mounts.findValuesAsText("files_served")).containsExactly("1", "1", "1", "0");
    }

    @Test
    void anInnerMountStaysThroughChangesARepackAndACrash() throws IOException {
        rig.ok("chmod -R a+rwX src .");
        Rig.Run run = new OrdinaryUser(rig).run("", """
                balefs run --ttl 200ms src --writable-source src/runs/out -- sh -ec '
                    step() { touch step$1; until [ -e done$1 ]; do sleep 0.05; done; ls -R src >/dev/null; echo $1 >>src/runs/out/log; }
                    step 1; balefs refresh src; step 2
                    kill -9 $(balefs status src --json | grep -oP "pid. : \\K\\d+"); step 3' &
                until [ -e step1 ]; do sleep 0.05; done
                touch src/new src/runs/new; balefs pack src >/dev/null; sleep 0.5; touch done1 done2 done3
                wait $!""");

        assertThat(run.status()).as(run.err()).isZero();
        assertThat(rig.ok("cat src/runs/out/log")).isEqualTo("1\n2\n3");
    }

    @Test
    void withoutANamespaceEachSourceHasAPrivateMountPoint() throws IOException {
        String seen = rig.ok("balefs run --no-namespace src val -- sh -c 'cat {}/file {root2}/file; ls tmp | wc -l'");

        assertThat(seen.lines()).containsExactly("train", "val", "2");
        assertThat(rig.ok("ls tmp")).isEmpty();
    }

    @Test
    void theRawFallbackNamesEverySourceEvenWithoutJava() throws IOException {
        String arguments =
                " --fallback raw --writable-source src/part src val -- sh -c 'cat {}/file {root2}/file $BALEFS_ROOT_3/file'";

        assertThat(rig.ok("JAVA_HOME=/nowhere balefs run" + arguments)).isEqualTo("train\nval\npart");
        assertThat(rig.ok("balefs run --cache-dir val/file" + arguments)).isEqualTo("train\nval\npart");
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "src cat {}/file",
                "-- src cat {}/file",
                "src cat -- {}/file",
                "src -- sh -c 'cat {}/file >&7' 7>&1 >&- 2>&-",
                "--writable-source src -- cat {}/file"
            })
    void theShorterFormsRunTheCommand(String arguments) throws IOException {
        assertThat(rig.ok("balefs run " + arguments)).isEqualTo("train");
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            quoteCharacter = '"',
            value = {
                "src python3 train.py --lr '1 2' | 2 | balefs run src -- python3 train.py --lr '1 2'",
                "--ttl 1s src val cat {} | 2 | balefs run --ttl 1s src val -- cat {}",
                "src python3 train.py --config no.yaml | 2 | balefs run src -- python3 train.py --config no.yaml",
                "src grep --quiet x | 2 | balefs run src -- grep --quiet x",
                "src val | 2 | Type balefs run [OPTIONS] SOURCE... -- COMMAND...",
                "-- python3 train.py | 2 | Missing required parameter: 'SOURCE'",
                "--quite src -- true | 2 | Did you mean --quiet?",
                "--report /dev/stdout src -- true >log | 1 | would replace the job's output",
                "src vall -- true | 1 | source vall does not exist",
                "--report nowhere/r.json src -- true | 1 | cannot write the report nowhere/r.json: No such file"
            })
    void aMistakeIsToldBeforeAnythingRuns(String arguments, int status, String message) throws IOException {
        Rig.Run run = rig.sh("balefs run " + arguments + " || exit $?");

        assertThat(run.err()).contains(message);
        assertThat(run.status()).isEqualTo(status);
    }
}
