package io.balefs.autopack;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.pack.PackFixture;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Several nodes, whose clocks disagree by years, choose one packer. */
class ElectionTest {
    @TempDir
    Path scratch;

    private final ManualClock early = new ManualClock(Duration.ofDays(-1000));
    private final ManualClock late = new ManualClock(Duration.ofDays(1000));
    private PosixSource source;
    private Path pack;

    @BeforeEach
    void openSource() throws IOException {
        source = PackFixture.open(Files.createDirectory(scratch.resolve("data")));
        pack = scratch.resolve("data.balefs");
    }

    @AfterEach
    void closeSource() {
        source.close();
    }

    private Election node(ManualClock clock) {
        return new Election(pack.toString(), source, clock);
    }

    private static boolean stands(Election node) throws IOException {
        return node.look() == null && node.claim();
    }

    @Test
    void oneOfManyWinsEachTurn() throws IOException {
        List<Election> nodes = IntStream.range(0, 24)
                .mapToObj(i -> node(i % 2 == 0 ? early : late))
                .toList();
        for (int turn = 1; turn <= 20; turn++) {
            List<Boolean> won = Threads.together("node", nodes.size(), i -> () -> stands(nodes.get(i)));

            assertThat(won).containsOnlyOnce(true);
            assertThat(pack.resolve("auto-pack").toFile().list()).containsExactly("turn-" + turn);
            nodes.get(won.indexOf(true)).end(PackingHistory.NONE);
        }
    }

    @Test
    void aHolderThatBeatsKeepsItsTurnAndALookCostsOneCall() throws IOException {
        Election holder = node(early);
        Election watcher = node(late);
        assertThat(stands(holder)).isTrue();
        assertThat(stands(watcher)).isFalse();

        for (int look = 0; look < 5; look++) {
            early.advance(Election.BEAT_NANOS);
            late.advance(10 * Election.PATIENCE_NANOS);
            assertThat(holder.beat()).isTrue();
            long before = source.metrics().calls(Call.LOCK);
            assertThat(stands(watcher)).isFalse();
            assertThat(source.metrics().calls(Call.LOCK) - before).isEqualTo(1);
        }
    }

    @Test
    void aSilentHolderIsReplacedAndLearnsOfIt() throws IOException {
        Election holder = node(late);
        Election watcher = node(early);
        assertThat(stands(holder)).isTrue();
        assertThat(stands(watcher)).isFalse();
        early.advance(Election.PATIENCE_NANOS - 1);
        assertThat(stands(watcher)).isFalse();

        early.advance(1);
        assertThat(stands(watcher)).isTrue();

        late.advance(Election.BEAT_NANOS);
        assertThat(holder.beat()).isFalse();
        holder.end(PackingHistory.NONE);
        assertThat(stands(holder)).isFalse();
    }

    @Test
    void aSlowNodeCannotTakeATurnThatHasPassed() throws IOException {
        Election slow = node(early);
        Election quick = node(late);
        assertThat(slow.look()).isNull();
        assertThat(stands(quick)).isTrue();
        quick.end(PackingHistory.NONE);
        assertThat(stands(quick)).isTrue();

        assertThat(slow.claim()).isFalse();

        assertThat(pack.resolve("auto-pack").toFile().list()).containsExactly("turn-2");
        assertThat(slow.look()).isNotNull();
    }

    @Test
    void aDeadProcessOfThisMachineIsReplacedAtOnceAndItsSeriesGoesOn() throws IOException {
        Turn mine = Turn.ofThisProcess(PackingHistory.NONE.begun(late.epochMillis() - 1000));
        Turn dead = new Turn(false, 7, mine.machine(), 999_999_999, "here", mine.history());
        Files.write(Files.createDirectories(pack.resolve("auto-pack")).resolve("turn-4"), dead.toBytes());
        Election next = node(late);

        assertThat(stands(next)).isTrue();
        assertThat(next.history()).isEqualTo(mine.history());
    }

    @Test
    void aDamagedTurnIsWaitedOutAndADeletedPackIsBegunAgain() throws IOException {
        Files.writeString(Files.createDirectories(pack.resolve("auto-pack")).resolve("turn-1"), "\0\0\0");
        Election node = node(early);
        assertThat(stands(node)).isFalse();
        early.advance(Election.PATIENCE_NANOS);
        assertThat(stands(node)).isTrue();

        Files.move(pack, scratch.resolve("gone"));
        early.advance(Election.BEAT_NANOS);
        assertThat(node.beat()).isFalse();
        assertThat(stands(node)).isTrue();
    }

    @Test
    void aFailureReachesTheNextNodeWordForWord() throws IOException {
        Election first = node(early);
        assertThat(stands(first)).isTrue();
        first.end(first.history().failed(5, "cannot read é b\nc"));
        Election second = node(late);

        assertThat(second.look()).isNull();
        assertThat(second.history().problem()).isEqualTo("cannot read é b\nc");
    }

    @Test
    void aDirectoryOfOtherFilesIsLeftAlone() throws IOException {
        Files.writeString(Files.createDirectory(pack).resolve("thesis.tex"), "");

        assertThatThrownBy(() -> stands(node(early))).isInstanceOf(UserError.class);
        assertThat(pack.toFile().list()).containsExactly("thesis.tex");
    }
}
