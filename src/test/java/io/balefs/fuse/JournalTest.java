package io.balefs.fuse;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Fd;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class JournalTest {
    @TempDir
    Path scratch;

    /** Each call stands for another daemon on the same mount. */
    private Journal open() throws IOException {
        try (Fd file = Fd.open(scratch + "/journal", Fd.O_RDWR | Fd.O_CREAT)) {
            return new Journal(file);
        }
    }

    private static Request lookup(long unique) {
        return Requests.with(Requests.of(Opcode.LOOKUP, unique, 1, 1), 0, "name" + unique);
    }

    private static int hold(Journal journal, long unique) {
        Request request = lookup(unique);
        return journal.hold(request.bytes(), request.length());
    }

    private static void read(Journal journal, int reader, long unique) {
        journal.view(journal.readerSlot(reader)).put(lookup(unique).bytes());
    }

    private static List<Long> uniques(List<Journal.Left> left) {
        return left.stream().map(each -> each.request().unique()).toList();
    }

    @Test
    void aSuccessorFindsEachUnansweredRequestOnce() throws IOException {
        Journal crashed = open();
        int answered = hold(crashed, 1);
        hold(crashed, 2);
        read(crashed, 0, 3);
        read(crashed, Journal.MOST_READERS - 1, 4);
        hold(crashed, 4);
        crashed.release(answered);

        List<Journal.Left> left = open().recover();
        assertThat(uniques(left)).containsExactlyInAnyOrder(2L, 3L, 4L);
        for (Journal.Left each : left) {
            assertThat(each.request().name(0))
                    .hasToString("name" + each.request().unique());
        }
    }

    @Test
    void recoveredRequestsOutlastASecondCrashUntilTheyAreReleased() throws IOException {
        Journal first = open();
        hold(first, 1);
        read(first, 0, 2);

        Journal second = open();
        second.release(second.recover().get(0).slot());
        read(second, 0, 3);
        hold(second, 4);
        hold(second, 5);

        assertThat(uniques(open().recover())).containsExactlyInAnyOrder(2L, 3L, 4L, 5L);
    }

    @Test
    void aFullJournalHoldsUpNoReaderAndStillYieldsWhatReadersHad() throws IOException {
        Journal journal = open();
        for (int unique = 0; unique < Journal.MOST_WAITING; unique++) {
            hold(journal, unique);
        }
        assertThat(hold(journal, -1)).isEqualTo(Journal.NO_SLOT);
        journal.release(Journal.NO_SLOT);
        read(journal, 0, -2);

        assertThat(uniques(open().recover())).hasSize(Journal.MOST_WAITING + 1).contains(-2L);
    }

    @Test
    void theNodeTableStartsWhereRunningMountsHaveIt() {
        assertThat(Journal.BYTES).isEqualTo(100_929_536);
    }
}
