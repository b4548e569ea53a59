package io.balefs.cluster.group;

import static org.assertj.core.api.Assertions.assertThat;

import java.net.InetAddress;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Test;

final class SplitDetectorTest {
    private static final long PATIENCE = SplitDetector.PATIENCE.toNanos();
    private static final GroupMember A = member(1);
    private static final GroupMember B = member(2);
    private static final GroupMember C = member(3);

    private List<GroupMember> coordinatorsView = List.of();
    private final SplitDetector detector = new SplitDetector(B, member -> coordinatorsView, 0);

    private static GroupMember member(int number) {
        return new GroupMember(new UUID(0, number), number, InetAddress.getLoopbackAddress(), number, number);
    }

    @Test
    void aMemberIsLeftBehindOnlyIfItsCoordinatorSaysSo() {
        assertThat(detector.isLeftBehind(A, PATIENCE)).as("no answer").isFalse();
        coordinatorsView = List.of(A, B);
        assertThat(detector.isLeftBehind(A, 2 * PATIENCE)).isFalse();
        coordinatorsView = List.of(A, C);
        assertThat(detector.isLeftBehind(A, 3 * PATIENCE - 1)).as("too early").isFalse();
        assertThat(detector.isLeftBehind(A, 3 * PATIENCE))
                .as("a view may be on its way")
                .isFalse();
        assertThat(detector.isLeftBehind(A, 3 * PATIENCE + SplitDetector.SECOND_LOOK.toNanos()))
                .as("dropped")
                .isTrue();
        coordinatorsView = List.of(C, A, B);
        assertThat(detector.isLeftBehind(A, 4 * PATIENCE)).as("missed a merge").isTrue();
    }

    @Test
    void aCoordinatorGivesAMergeTimeAndThenYieldsToALargerPart() {
        List<List<GroupMember>> larger = List.of(List.of(C, A));
        assertThat(detector.shouldYield(List.of(B), List.of(), 5 * PATIENCE)).isFalse();
        assertThat(detector.shouldYield(List.of(B), larger, 6 * PATIENCE - 1)).isFalse();
        assertThat(detector.shouldYield(List.of(B), larger, 6 * PATIENCE)).isTrue();
    }

    @Test
    void aSuccessorYieldsAtOnceAndOnlyOneOfTwoEqualPartsYields() {
        assertThat(detector.shouldYield(List.of(B), List.of(List.of(A)), PATIENCE))
                .isTrue();
        assertThat(detector.shouldYield(List.of(B), List.of(List.of(C)), PATIENCE))
                .isFalse();
        assertThat(detector.shouldYield(List.of(B, C), List.of(List.of(A)), 9 * PATIENCE))
                .isFalse();
    }

    @Test
    void aGroupDoesNotYieldToTheOldViewOfACoordinatorThatItHasDropped() {
        assertThat(detector.shouldYield(List.of(B, C), List.of(List.of(A, B, C)), 9 * PATIENCE))
                .isFalse();
    }

    @Test
    void aCoordinatorThatHasBeenDroppedYieldsAlthoughItsOldViewIsLarger() {
        assertThat(detector.shouldYield(List.of(B, A, C), List.of(List.of(A, C)), PATIENCE))
                .isTrue();
    }
}
