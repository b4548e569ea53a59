package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The ranks of one job on a node share a daemon and a namespace, which last until the last rank ends. */
final class RanksTest {
    /**
     * {@code rank N ARGUMENTS...} starts a rank of job $job, which records its namespace and waits for the file endN. The
     * process id goes into pidN.
     */
    private static final String RANKS = """
            rank() {
                n=$1; shift
                SLURM_JOB_ID=${job:-7} SLURM_LOCALID=$n balefs run "$@" -- sh -c "readlink /proc/self/ns/mnt >ns$n; echo {} >root$n
                    until [ -e end$n ]; do sleep 0.05; done; cat {}/file; exit ${status:-0}" >out$n 2>err$n &
                echo $! >pid$n
            }
            started() { for n; do until [ -s root$n ]; do sleep 0.05; done; done; }
            end() { touch end$1; wait $(<pid$1); }
            """;

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.ok("echo hello >src/file");
    }

    @Test
    void openMpiExchangesMessagesThroughSharedMemory() throws IOException {
        OrdinaryUser user = new OrdinaryUser(rig);
        Rig.Run run =
                user.run("cp $PROJECT/src/test/python/mpi_ranks.py .; chmod 644 mpi_ranks.py; chown 61234 tmp", """
                HOME=$TMPDIR mpirun -n 3 --oversubscribe --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo \\
                    --mca btl_vader_single_copy_mechanism cma balefs run src -- /usr/bin/python3 mpi_ranks.py {}""");

        assertThat(run.out()).isEqualTo("3 ranks, 1 namespace, 1 daemon, {'hello'}");
        assertThat(run.err().lines()).singleElement().asString().startsWith("balefs: served 1 file");
        assertThat(run.status()).isZero();
    }

    @Test
    void theDaemonOutlivesTheFirstRankAndItsOwnCrashAndReportsOnceAtTheEnd() throws IOException {
        rig.ok(RANKS + """
                status=3 rank 0 --report report.json src; started 0
                rank 1 --report report.json "$PWD/src"; started 1 # the daemon's messages go to the oldest rank
                rank 2 --report report.json src; started 2
                job=8 rank 3 src; started 3; end 3
                end 0 || echo $? >status0
                shell=$(pgrep -P $(<pid1) -x sh)
                kill -9 $(nsenter -t $shell -m balefs status "$PWD/src" --json | grep -oP 'pid" : \\K\\d+') $(<pid2)
                rank 4 --report report.json src; started 4; end 4
                test ! -e report.json
                end 1""");

        assertThat(rig.ok("cat ns0 ns1 ns2 ns4 | uniq | wc -l; cat ns0 ns3 | uniq | wc -l; cat status0 out0 out1 out4"))
                .isEqualTo("1\n2\n3\nhello\nhello\nhello");
        assertThat(rig.ok("cat err0 err4")).isEmpty();
        assertThat(rig.ok("cat err1")).contains("starting it again").contains("since the daemon last restarted");
        assertThat(rig.json("cat report.json").get("exit_status").asInt()).isEqualTo(3);
        assertThat(rig.ok(RunTest.COUNT_PROCESSES)).isEqualTo("0");
    }

    @Test
    void aRankThatHasEndedHoldsNoDescriptorOpenForItsLauncher() throws IOException {
        rig.ok(RANKS + """
                mkfifo output channel
                cat output >seen & readers=$!
                cat channel & readers="$readers $!"
                SLURM_JOB_ID=7 SLURM_LOCALID=0 balefs run src -- sh -c 'touch first; until [ -s root1 ]; do sleep 0.05; done; echo done' \\
                    >output 2>&1 9>channel &
                until [ -e first ]; do sleep 0.05; done
                rank 1 src
                wait $readers
                end 1""");

        assertThat(rig.ok("cat seen out1")).isEqualTo("done\nhello");
    }

    @Test
    void aRankJoinsWithoutAStandardErrorOrWithItsProgramBeforeTheSeparator() throws IOException {
        String seen = rig.ok(RANKS + """
                rank 0 src; started 0
                export SLURM_JOB_ID=7 SLURM_LOCALID=1
                timeout 20 balefs run src -- readlink /proc/self/ns/mnt 2>&-
                balefs run src readlink -- /proc/self/ns/mnt
                end 0""");

        String shared = rig.ok("cat ns0");
        assertThat(seen.lines()).containsExactly(shared, shared);
    }

    @Test
    void ranksWithoutANamespaceShareOnePrivateMount() throws IOException {
        rig.ok(RANKS + "rank 0 --no-namespace src; rank 1 --no-namespace src; started 0 1; end 0; end 1");

        assertThat(rig.ok("cat root0 root1 | uniq")).matches("\\S+/tmp/balefs-run-\\S+");
        assertThat(rig.ok("cat out0 out1")).isEqualTo("hello\nhello");
        assertThat(rig.mounts()).isEmpty();
    }

    @Test
    void ranksTakeAPrivateMountWhereNamespacesAreRefused() throws IOException {
        rig.ok(RANKS + """
                mkdir bin; printf '#!/bin/sh\\nexec strace -fqq --seccomp-bpf -o /dev/null -e trace=unshare -e inject=unshare:error=EPERM %s "$@"\\n' \\
                    $PROJECT/bin/balefs >bin/balefs; chmod +x bin/balefs
                PATH=$PWD/bin:$PATH rank 0 src; started 0; rank 1 src; started 1; end 1; end 0""");

        assertThat(rig.ok("cat root0 root1 | uniq")).matches("\\S+/tmp/balefs-run-\\S+");
        assertThat(rig.ok("cat out0 out1")).isEqualTo("hello\nhello");
    }

    @Test
    void everyRankFailsOrFallsBackWhenTheDaemonCannotMount() throws IOException {
        String seen = rig.ok(RANKS + """
                touch end0 end1 end2 end3
                rank 0 nowhere; rank 1 nowhere
                export JAVA_HOME=/nowhere
                rank 2 --fallback raw src; rank 3 --fallback raw src
                for n in 0 1 2 3; do wait $(<pid$n) && cat out$n || echo $?; done""");

        assertThat(seen.lines()).containsExactly("1", "1", "hello", "hello");
        assertThat(rig.ok("cat err0 err1")).contains("source nowhere does not exist");
        assertThat(rig.ok("cat err2 err3")).contains("cannot find /nowhere/bin/java", "running on the raw path");
    }

    @Test
    void aRankKeepsItsWorkingDirectoryAndItsOwnCommand() throws IOException {
        String seen = rig.ok(RANKS + """
                rank 0 src; started 0
                (cd src; SLURM_JOB_ID=7 SLURM_LOCALID=1 balefs run . -- sh -c 'readlink /proc/self/ns/mnt >../ns1; stat -f -c %T . | cut -c1-4; cat file')
                end 0; cmp ns0 ns1""");

        assertThat(seen.lines()).containsExactly("fuse", "hello");
    }
}
