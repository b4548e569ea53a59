package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** When a mount shows changes that were made directly on its source, under each freshness option. */
final class FreshnessTest {
    private static final String EDIT_IN_PLACE = "echo new 1<>src/d/edited";
    private static final String CHANGE_NAMES = """
            echo added >src/d/added; rm src/d/removed; mv src/d/renamed src/d/renamed2
            echo new >src/d/x; mv src/d/x src/d/replaced; rm -r src/gone; echo file >src/gone""";

    /** Brings the listings, the contents and one missing name into the caches. */
    private static final String FILL_CACHES = "ls -R mnt; cat mnt/d/*; test ! -e mnt/d/added";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.ok(
                "mkdir src/d src/gone; for name in d/edited d/removed d/renamed d/replaced gone/f; do echo old >src/$name; done");
        rig.settle();
    }

    @ParameterizedTest
    @ValueSource(strings = {"--no-packs", "--check-rate 0", "--freshness strict", "--transport jnr-fuse"})
    void changedNamesAreSeenOnceTheTtlHasPassed(String options) throws IOException {
        rig.ok("balefs-in-process pack src; balefs mount src mnt --ttl 1s " + options);
        rig.ok(FILL_CACHES);

        rig.ok(CHANGE_NAMES + "; sleep 1.05; diff -r src mnt; test ! -e mnt/d/removed");
    }

    @ParameterizedTest
    @ValueSource(strings = {"--no-packs", "--freshness auto", "--freshness strict --check-rate 0"})
    void anEditInPlaceIsSeenOnceTheTtlHasPassed(String options) throws IOException {
        rig.ok("balefs-in-process pack src; balefs mount src mnt --ttl 1s " + options);
        rig.ok(FILL_CACHES);

        assertThat(rig.ok(EDIT_IN_PLACE + "; sleep 1.05; cat mnt/d/edited")).isEqualTo("new");
    }

    @Test
    void anEditThatKeepsSizeAndMtimeIsSeenByANewMount() throws IOException {
        rig.ok("balefs-in-process pack src; touch -r src/d/edited old-times; " + EDIT_IN_PLACE
                + "; touch -r old-times src/d/edited");

        assertThat(rig.ok("balefs mount src mnt; cat mnt/d/edited")).isEqualTo("new");
    }

    @ParameterizedTest
    @ValueSource(strings = {"--freshness frozen --ttl 0", "--freshness frozen --no-packs", "--ttl 1h --check-rate 0"})
    void refreshShowsWhatWouldOtherwiseGoUnseen(String options) throws IOException {
        rig.ok("balefs-in-process pack src; balefs mount src mnt " + options);
        rig.ok(FILL_CACHES);
        rig.ok(EDIT_IN_PLACE + "; " + CHANGE_NAMES);
        assertThat(rig.ok("cat mnt/d/edited mnt/d/removed")).isEqualTo("old\nold");

        rig.ok("balefs-in-process refresh mnt; diff -r src mnt; test ! -e mnt/d/removed");
        rig.ok("balefs-in-process unmount mnt; balefs mount src mnt " + options + "; diff -r src mnt");
    }

    @Test
    void refreshTakesOneFile() throws IOException {
        rig.ok("balefs mount src mnt --freshness frozen; " + FILL_CACHES);

        assertThat(rig.ok(EDIT_IN_PLACE + "; balefs refresh mnt/d/edited; cat mnt/d/edited"))
                .isEqualTo("new");
    }

    @Test
    void aNewMountChecksEachCachedDirectory() throws IOException {
        rig.ok("balefs mount src mnt --ttl 1h; " + FILL_CACHES + "; balefs-in-process unmount mnt");

        rig.ok(CHANGE_NAMES + "; balefs mount src mnt --ttl 1h --check-rate 0; diff -r src mnt");
    }

    @Test
    void livePathsAreNeverCached() throws IOException {
        rig.ok("balefs-in-process pack src; balefs mount src mnt --freshness frozen --live d --live '*.lock'; "
                + FILL_CACHES);

        rig.ok(EDIT_IN_PLACE + "; echo added >src/d/added; rm src/d/removed; diff -r src/d mnt/d");
        rig.ok("test ! -e mnt/gone/a.lock; touch src/gone/a.lock; test -e mnt/gone/a.lock");
    }

    @Test
    void refreshOfAFileAlsoUpdatesARootThatWasNeverListed() throws IOException {
        rig.ok("chmod 755 src");
        rig.settle();
        assertThat(rig.ok("balefs mount src mnt --freshness frozen; stat -c %a mnt"))
                .isEqualTo("755");

        rig.ok("touch src/new; chmod 750 src");
        rig.settle();
        rig.ok("balefs-in-process refresh mnt/new");

        assertThat(rig.ok("stat -c %a mnt")).isEqualTo("750");
    }

    @Test
    void anAbsoluteLivePathWorksWhenTheSourceIsInsideAnotherMount() throws IOException {
        rig.ok("balefs mount src mnt; balefs mount mnt/d mnt2 --freshness frozen --live $PWD/mnt/d/edited");
        assertThat(rig.ok("cat mnt2/edited mnt2/replaced").lines()).containsExactly("old", "old");

        rig.ok(EDIT_IN_PLACE + "; echo new 1<>src/d/replaced");

        assertThat(rig.ok("cat mnt2/edited mnt2/replaced").lines()).containsExactly("new", "old");
    }

    @Test
    void changesWithinOneTickOfTheSourcesClockAreNotLost() throws IOException {
        rig.simulate();
        rig.ok("mkdir server/data; balefs mount shared/data mnt --ttl 100ms");

        rig.ok(
                "for n in 1 2 3 4 5 6; do echo $n >server/data/f; touch server/data/$n; cat mnt/f; ls mnt; done || true");
        rig.ok("sleep 3.5; diff -r server/data mnt");
    }

    @ParameterizedTest
    @ValueSource(strings = {"echo changed 1<>src/big", "cp other src/new; mv src/new src/big"})
    void aReaderNeverGetsTwoVersionsOfALargeFile(String change) throws IOException {
        rig.ok("head -c 80M /dev/urandom >src/big; cp src/big first; head -c 80M /dev/urandom >other");
        rig.settle();
        rig.ok("balefs mount src mnt");

        Rig.Run run = rig.sh("exec <mnt/big; dd bs=4k count=1 of=got status=none; " + change + "; cat >>got");

        rig.ok("cmp -n $(stat -c %s got) got first");
        assertThat(run.err()).matches(run.status() == 0 ? "" : ".*Stale file handle");
        rig.ok("sleep 1.05; cmp src/big mnt/big");
    }

    @Test
    void aVersionThatIsGoneGivesEstaleAndOpeningAgainWorks() throws IOException {
        rig.ok("balefs mount src mnt --ttl 1h");

        Rig.Run run = rig.sh("exec <mnt/d/replaced; echo newer >src/d/x; mv src/d/x src/d/replaced; cat");

        assertThat(run.err()).contains("Stale file handle");
        assertThat(rig.ok("cat mnt/d/replaced")).isEqualTo("newer");
    }
}
