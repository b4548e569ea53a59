package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** With {@code --allow-other}, each user may read exactly what the source would let them read. */
final class SharingTest {
    /** Defines {@code access DIRECTORY}, which prints a line for each of three users: y or n for each attempt. */
    private static final String DEFINE_ACCESS = """
            access() {
                for user in '61234 --clear-groups' '61235 --groups 700' '61236 --clear-groups'; do
                    setpriv --regid 61234 --reuid $user sh -c 'cd $0; for f in open private group grant deny masked; do cat $f >/dev/null 2>&1 && printf y || printf n; done
                        for d in closed opened; do cat $d/inner >/dev/null 2>&1 && printf y || printf n; ls $d >/dev/null 2>&1 && printf y || printf n; done; echo' $1
                done
            }
            """;

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        Rig.requireRoot();
        rig.ok("""
                cd src; mkdir closed opened
                for f in open private group grant deny masked closed/inner opened/inner; do echo $f >$f; done
                chmod 600 private grant masked; chown 61236 private; chgrp 700 group masked; chmod 640 group; chmod 700 closed opened
                setfacl -m u:61234:r grant masked; setfacl -m g:700:- deny; setfacl -m u:61234:x opened""");
        rig.settle();
    }

    @ParameterizedTest
    @CsvSource({"balefs-in-process pack src, false", "true, false", "balefs-in-process pack src, true"})
    void eachUserHasTheSameAccessAsOnTheSource(String preparation, boolean writable) throws IOException {
        String expected = rig.ok(DEFINE_ACCESS + "access src");
        assertThat(expected.lines()).containsExactly("ynnyyynnyn", "ynynnnnnnn", "yynnynnnnn");

        rig.ok(preparation + "; balefs mount src mnt --allow-other --ttl 1s --writable=" + writable);
        assertThat(rig.ok(DEFINE_ACCESS + "access mnt")).isEqualTo(expected);
        assertThat(rig.ok(DEFINE_ACCESS + "cat mnt/*/* mnt/[gmpd]* >/dev/null; access mnt"))
                .isEqualTo(expected);

        rig.ok("cd src; chmod 600 open; setfacl -b opened deny; setfacl -m u:61235:r private; sleep 1.1");
        assertThat(rig.ok(DEFINE_ACCESS + "access mnt"))
                .isEqualTo(rig.ok(DEFINE_ACCESS + "access src"))
                .isNotEqualTo(expected);
    }

    /** The kernel ignores attributes that arrive together with an invalidation, which a changing directory causes. */
    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void theModeOfADirectoryThatKeepsChangingIsEnforced(boolean writable) throws IOException {
        String attempts = rig.ok("""
                chmod 755 src/closed; touch src src/closed
                while sleep 0.05; do touch src src/closed; done >/dev/null 2>&1 &
                trap "kill $!" EXIT
                balefs mount src mnt --allow-other --ttl 1s --writable=%s
                attempt() { %s sh -c 'cat mnt/closed/inner && ls mnt/closed' 2>/dev/null || echo denied; }
                attempt
                chmod 700 src/closed; sleep 1.1; attempt
                chmod 755 src/closed; touch src/closed/new; sleep 1.1; attempt""".formatted(writable, Rig.AS_STRANGER));

        assertThat(attempts.lines()).containsExactly("closed/inner", "inner", "denied", "closed/inner", "inner", "new");
    }

    @Test
    void aPackSavesReadingTheAclOfEachFile() throws IOException {
        rig.images("src/images", 300, 100);
        rig.ok("balefs-in-process pack src; balefs mount src mnt --allow-other --check-rate 0");

        rig.ok(Rig.AS_STRANGER + "cat mnt/images/*/* >/dev/null");

        assertThat(rig.figure("/source_load/calls/xattr")).isLessThan(20);
    }

    @Test
    void othersGetNeitherTheCacheNorControlNorPrivileges() throws IOException {
        rig.ok("balefs mount src mnt --allow-other");

        assertThat(rig.ok("findmnt -no VFS-OPTIONS mnt")).contains("nosuid", "nodev");
        assertThat(rig.sh(Rig.AS_STRANGER + "ls cache/balefs").err()).contains("Permission denied");
        assertThat(rig.ok("name=$(grep -oP \"@\\Kbalefs/$(findmnt -no MAJ:MIN mnt | xargs)/\\w+\" /proc/net/unix); "
                        + Rig.AS_STRANGER + """
                /usr/bin/python3 -c '
                import socket, sys
                control = socket.socket(socket.AF_UNIX)
                control.connect("\\0" + sys.argv[1])
                print(control.recv(100))' $name"""))
                .isEqualTo("b''");
    }
}
