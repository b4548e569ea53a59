package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What balefs does for an {@link OrdinaryUser}. */
final class UnprivilegedTest {
    @RegisterExtension
    final Rig rig = new Rig();

    private OrdinaryUser user;

    @BeforeEach
    void makeSource() throws IOException {
        user = new OrdinaryUser(rig);
        rig.ok("echo hello >src/file && echo secret >src/secret && chmod 600 src/secret");
    }

    @Test
    void aJobKeepsItsUidAndGainsNoAccess() throws IOException {
        Rig.Run run = user.run(
                "chgrp -R 61234 src; chmod 750 src; chmod 640 src/file",
                "balefs run src -- sh -c 'id -u; findmnt -no FSTYPE src; cat src/file src/secret'");

        assertThat(run.out().lines()).containsExactly("61234", "fuse.balefs", "hello");
        assertThat(run.err()).contains("src/secret: Permission denied");
    }

    @ParameterizedTest
    @ValueSource(strings = {"kernel", "jnr-fuse"})
    void aUserMountsThroughTheHelperAndGainsNoAccess(String transport) throws IOException {
        rig.ok("balefs-in-process pack src");
        Rig.Run run = user.run("", "balefs mount src mnt --transport " + transport + """

                trap 'balefs unmount mnt' EXIT
                cat mnt/file
                balefs status mnt
                cat mnt/secret || true""");

        assertThat(run.out())
                .startsWith("hello")
                .contains("src.balefs, 1 shard")
                .doesNotContain("secret");
        assertThat(run.err()).contains("mnt/secret: Permission denied");
        assertThat(run.status()).isZero();
    }

    @Test
    void aUsersMountAndJobFormAGroupAndGainNoAccess() throws IOException {
        rig.ok("head -c 16M /dev/urandom | tee src/model >src/private; chmod 600 src/private");
        rig.settle();
        Rig.Run run = user.run("chown 61234 tmp", """
                cluster="--cluster cache/cluster --cluster-address 127.0.0.1"
                balefs mount src mnt --cache-dir cache/1 $cluster; trap 'balefs unmount mnt' EXIT
                balefs run src --cache-dir cache/2 $cluster -- timeout 100 sh -c \\
                    'until balefs status src | grep -q "2 nodes in the group"; do :; done; cmp src/model mnt/model'
                cat mnt/private || true""");

        assertThat(run.status()).isZero();
        assertThat(run.err()).contains("In a group of 2 nodes", "mnt/private: Permission denied");
    }

    @Test
    void aUserWhoCannotWriteBesideTheDataIsSentToTheStore() throws IOException {
        Rig.Run run = user.run("chown 61234 tmp", """
                balefs pack src || BALEFS_PACK_DIR=cache/store balefs pack src""");

        assertThat(run.err()).contains("src.balefs: Permission denied", "export BALEFS_PACK_DIR=DIR");
        assertThat(run.out()).contains("Packed 1 file", rig.path("cache/store") + "" + rig.path("src.balefs"));
    }

    @Test
    void aMountPointThatIsNotTheUsersGetsACommandThatWorks() throws IOException {
        rig.ok("mv src \"it's\"; mkdir -m 700 closed; mkdir -m 1777 sticky");
        Rig.Run run = user.run("mount -t tmpfs tmpfs /tmp", """
                export USER=other
                for place in closed sticky ''; do balefs mount "it's" $place 2>cache/said || cat cache/said >&2; done
                eval "$(sed 's/.*elsewhere, type: //' cache/said)" 2>/dev/null
                trap 'balefs unmount /tmp/other-*' EXIT
                cat /tmp/other-*/file""");

        assertThat(run.out()).isEqualTo("hello");
        assertThat(run.err().lines())
                .allMatch(line -> line.contains("type: balefs run '" + rig.path("it") + "'\\''s' -- COMMAND"))
                .satisfiesExactly(
                        line -> assertThat(line).contains("closed, because it is not yours, and you may not write"),
                        line -> assertThat(line).contains("sticky, because it is not yours, and has the sticky bit"),
                        line -> assertThat(line).contains("it's, because it is not yours"));
    }

    @Test
    void aUserWritesWhereTheSourceAllowsItAndNowhereElse() throws IOException {
        rig.ok("chgrp 61234 src/file; chmod 664 src/file; setfacl -m u:61234:rwx src");
        Rig.Run run = user.run("", """
    balefs run --writable src -- sh -c 'echo job | tee -a src/file src/new src/secret' || true
    balefs mount src mnt --writable; trap 'balefs unmount mnt' EXIT
    echo mount | tee -a mnt/file mnt/secret || true
    balefs mount src mnt2 --writable --allow-other""");
        assertThat(run.err()).contains("src/secret: Permission denied", "mnt/secret: Permission denied", "needs root");
        assertThat(rig.ok("cat src/file src/secret; stat -c %u src/new").lines())
                .containsExactly("hello", "job", "mount", "secret", "61234");
    }

    @Test
    void aUserRefreshesTheMountOfARunningJobFromOutside() throws IOException {
        rig.ok("chown 61234 src/file");
        rig.settle();
        Rig.Run run = user.run("", """
                mkfifo cache/pid cache/go
                balefs run --freshness frozen src -- sh -c 'cat src/file; echo $$ >cache/pid; cat cache/go src/file' &
                job=$(cat cache/pid)
                trap ': >cache/go; wait' EXIT
                echo HELLO 1<>src/file
                balefs refresh src/file || true
                nsenter --target $job --user --mount --preserve-credentials balefs refresh $PWD/src/file >/dev/null""");

        assertThat(run.out().lines()).as(run.err()).containsExactly("hello", "HELLO");
        assertThat(run.err()).contains("visible only inside its job");
    }

    @Test
    void aUserCanUseASourceWhoseRootKeepsChanging() throws IOException {
        rig.ok("chown 61234 src");
        Rig.Run run = user.run("", """
                touch src
                while sleep 0.05; do touch src; done >/dev/null 2>&1 &
                trap "kill $!; balefs unmount mnt" EXIT
                balefs mount src mnt
                cat mnt/file
                balefs run --writable src -- sh -c 'echo written >src/new'
                cat src/new""");

        assertThat(run.out().lines()).as(run.err()).containsExactly("hello", "written");
    }

    @Test
    void accessThatOnlyAnAclGivesIsKept() throws IOException {
        rig.ok("chmod 700 src && setfacl -m u:61234:rx src");
        Rig.Run run =
                user.run("", "balefs mount src mnt; trap 'balefs unmount mnt' EXIT; cat mnt/file; cat mnt/secret");

        assertThat(run.out()).isEqualTo("hello");
        assertThat(run.err()).contains("mnt/secret: Permission denied");
    }

    /** AppArmor lets the namespace be made and then refuses to open /proc/self/setgroups. strace imitates that. */
    @Test
    void ubuntusLimitOnUserNamespacesIsNamedWithItsRemedy() throws IOException {
        String restricted =
                "strace -f --seccomp-bpf -qq -o /dev/null -e trace=openat -P /proc/self/setgroups -e inject=openat:error=EACCES ";
        Rig.Run run = user.run("""
                mount -t tmpfs tmpfs /proc/sys/kernel; mkdir /proc/sys/kernel/random; echo test >/proc/sys/kernel/random/uuid
                echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns""", restricted + "sh -c 'balefs doctor; balefs run src -- true'");

        for (String message : List.of(run.out(), run.err())) {
            assertThat(message)
                    .contains("cannot set up a user namespace: Permission denied", "AppArmor", "apparmor-profile");
        }
    }

    @Test
    void aJobFallsBackWhenTheJvmCannotMakeItsThreads() throws IOException {
        Rig.Run run = user.run("", "prlimit --nproc=10 balefs run --fallback raw src -- cat {}/file");

        assertThat(run.out()).isEqualTo("hello");
        assertThat(run.err()).contains("threads (ulimit -u 10)", "running on the raw path");
    }

    @Test
    void anUnreadableSourceIsNamed() throws IOException {
        rig.ok("chmod 700 src");

        assertThat(user.run("", "balefs mount src mnt").err())
                .isEqualTo("balefs: cannot read source src: Permission denied");
    }

    @Test
    void aMissingHelperIsNamed() throws IOException {
        Rig.Run run = user.run("mount --bind passwd $(command -v fusermount3)", "balefs mount src mnt");

        assertThat(run.err()).contains("fusermount3", "Install the fuse3 package");
        assertThat(run.status()).isEqualTo(1);
    }
}
