package io.balefs.fuse.kernel;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.fuse.wire.Opcode;
import io.balefs.sys.Fd;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class RequestJournalTest {
    @TempDir
    Path scratch;

    /** Each call stands for another daemon on the same mount. */
    private RequestJournal open() throws IOException {
        try (Fd file = Fd.open(scratch + "/journal", Fd.O_RDWR | Fd.O_CREAT)) {
            return new RequestJournal(file);
        }
    }

    private static Request lookup(long unique) {
        return Requests.with(Requests.of(Opcode.LOOKUP, unique, 1, 1), 0, "name" + unique);
    }

    private static int hold(RequestJournal journal, long unique) {
        Request request = lookup(unique);
        return journal.hold(request.bytes(), request.length());
    }

    private static void read(RequestJournal journal, int reader, long unique) {
        journal.view(journal.prepareReaderSlot(reader)).put(lookup(unique).bytes());
    }

    private static List<Long> uniques(List<RequestJournal.Unanswered> left) {
        return left.stream().map(each -> each.request().unique()).toList();
    }

    @Test
    void aSuccessorFindsEachUnansweredRequestOnce() throws IOException {
        RequestJournal crashed = open();
        int answered = hold(crashed, 1);
        hold(crashed, 2);
        read(crashed, 0, 3);
        read(crashed, RequestJournal.MAX_READERS - 1, 4);
        hold(crashed, 4);
        crashed.release(answered);

        List<RequestJournal.Unanswered> left = open().recover();
        assertThat(uniques(left)).containsExactlyInAnyOrder(2L, 3L, 4L);
        for (RequestJournal.Unanswered each : left) {
            assertThat(each.request().name(0))
                    .hasToString("name" + each.request().unique());
        }
    }

    @Test
    void recoveredRequestsOutlastASecondCrashUntilTheyAreReleased() throws IOException {
        RequestJournal first = open();
        hold(first, 1);
        read(first, 0, 2);

        RequestJournal second = open();
        second.release(second.recover().get(0).slot());
        read(second, 0, 3);
        hold(second, 4);
        hold(second, 5);

        assertThat(uniques(open().recover())).containsExactlyInAnyOrder(2L, 3L, 4L, 5L);
    }

    @Test
    void aFullJournalHoldsUpNoReaderAndStillYieldsWhatReadersHad() throws IOException {
        RequestJournal journal = open();
        for (int unique = 0; unique < RequestJournal.MAX_WAITING; unique++) {
            hold(journal, unique);
        }
        assertThat(hold(journal, -1)).isEqualTo(RequestJournal.NO_SLOT);
        journal.release(RequestJournal.NO_SLOT);
        read(journal, 0, -2);

        assertThat(uniques(open().recover()))
                .hasSize(RequestJournal.MAX_WAITING + 1)
                .contains(-2L);
    }

    @Test
    void theNodeTableStartsWhereRunningMountsHaveIt() {
        assertThat(RequestJournal.BYTES).isEqualTo(100_929_536);
    }
}
