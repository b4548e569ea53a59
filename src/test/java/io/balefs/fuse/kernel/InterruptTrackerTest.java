package io.balefs.fuse.kernel;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Fd;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

final class InterruptTrackerTest {
    private static final int READING_AHEAD = 1;
    private static final int AWAITING_A_REPLY = 2;

    private final Map<Integer, CallerState> states = new HashMap<>(
            Map.of(READING_AHEAD, CallerState.NOT_AWAITING_A_REPLY, AWAITING_A_REPLY, CallerState.UNKNOWN));
    private final List<Long> released = new ArrayList<>();
    private final List<Long> withdrawn = new ArrayList<>();
    private final InterruptTracker interrupts = new InterruptTracker(released::add, states::get);

    private InterruptTracker.Waiter add(Request request) {
        InterruptTracker.Waiter waiter = new InterruptTracker.Waiter(request, () -> withdrawn.add(request.unique()));
        interrupts.add(waiter);
        return waiter;
    }

    private InterruptTracker.Waiter add(Opcode opcode, long unique, int thread) {
        return add(Requests.of(opcode, unique, 1, thread));
    }

    private void addTheReadsThatAreLeftWaiting() {
        for (int unique = 0; unique < InterruptTracker.READS_LEFT_WAITING; unique++) {
            add(Opcode.READ, unique, READING_AHEAD);
        }
    }

    private void poll(int times) {
        for (int i = 0; i < times; i++) {
            interrupts.poll();
        }
    }

    @Test
    void aSignalReleasesNobodyUntilItIsSigkill() {
        InterruptTracker.Waiter waiter = add(Opcode.LOOKUP, 7, AWAITING_A_REPLY);
        interrupts.interrupt(7);
        poll(2 * InterruptTracker.POLLS_TO_KEEP_INTERRUPT);
        assertThat(waiter.isSignalled()).isTrue();
        assertThat(released).isEmpty();

        states.put(AWAITING_A_REPLY, CallerState.BEING_KILLED);
        poll(3);
        assertThat(waiter.isReleased()).isTrue();
        assertThat(released).containsExactly(7L).isEqualTo(withdrawn);
    }

    @Test
    void anInterruptThatOvertakesItsRequestIsNotLost() {
        states.put(AWAITING_A_REPLY, CallerState.BEING_KILLED);
        interrupts.interrupt(7);
        poll(3);
        add(Opcode.LOOKUP, 7, AWAITING_A_REPLY);
        poll(1);

        assertThat(released).containsExactly(7L);
    }

    @Test
    void aStallReleasesSurplusReadaheadAndNothingWhoseCallerWouldSeeTheError() {
        addTheReadsThatAreLeftWaiting();
        add(Opcode.READ, 1000, READING_AHEAD);
        add(Opcode.READ, 1001, AWAITING_A_REPLY);
        add(Requests.with(Requests.of(Opcode.READ, 1002, 1, READING_AHEAD), Wire.READ_IN__FLAGS, Fd.O_DIRECT));
        add(Opcode.WRITE, 1003, READING_AHEAD);
        add(Opcode.READ, 1004, READING_AHEAD);
        interrupts.interrupt(1004);

        poll(InterruptTracker.POLLS_UNTIL_STALLED - 1);
        assertThat(released).isEmpty();
        poll(3);
        assertThat(released).containsExactly(1000L).isEqualTo(withdrawn);
    }

    @Test
    void aSlowSourceThatStillAnswersLosesNoReadahead() {
        addTheReadsThatAreLeftWaiting();
        add(Opcode.READ, 1000, READING_AHEAD);
        for (int round = 0; round < 3; round++) {
            poll(InterruptTracker.POLLS_UNTIL_STALLED - 1);
            InterruptTracker.Waiter answered = add(Opcode.READ, 2000, READING_AHEAD);
            interrupts.noteAnswered(answered);
            interrupts.remove(answered);
        }

        assertThat(released).isEmpty();
    }

    @Test
    void aLongWaitForALockIsNoStall() {
        add(Opcode.SETLKW, 2000, AWAITING_A_REPLY);
        poll(InterruptTracker.POLLS_UNTIL_STALLED);
        addTheReadsThatAreLeftWaiting();
        add(Opcode.READ, 1000, READING_AHEAD);
        poll(1);

        assertThat(released).isEmpty();
    }

    @ParameterizedTest
    @CsvSource({
        "S (sleeping), 0, 0, UNKNOWN",
        "R (running), 0, 0, UNKNOWN",
        "D (disk sleep), 0, 0, NOT_AWAITING_A_REPLY",
        "D (disk sleep), 200, 0, UNKNOWN",
        "D (disk sleep), 0, 2, UNKNOWN",
        "D (disk sleep), 100, 0, BEING_KILLED",
        "Z (zombie), 0, 0, NOT_AWAITING_A_REPLY"
    })
    void aCallersStateIsReadFromProc(String state, String own, String shared, CallerState expected) {
        String status = "Name:\tState: D\nState:\t%s\nTgid:\t1\nSigQ:\t0/1\nSigPnd:\t%s\nShdPnd:\t%s\nSigBlk:\t0\n";
        assertThat(CallerState.parse(status.formatted(state, own, shared))).isEqualTo(expected);
    }

    @Test
    void aCallerThatHasEndedAwaitsNothingAndOneInAnotherNamespaceIsUnknown() throws IOException {
        Process ended = Threads.await(new ProcessBuilder("true").start().onExit());

        assertThat(CallerState.of((int) ended.pid())).isEqualTo(CallerState.NOT_AWAITING_A_REPLY);
        assertThat(CallerState.of(0)).isEqualTo(CallerState.UNKNOWN);
    }
}
