package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

final class BlockingPolicyTest {
    @AfterEach
    void restorePolicy() {
        BlockingPolicy.UNBOUNDED.setForThread();
    }

    private static List<BlockingPolicy> allowed() {
        return List.of(BlockingPolicy.values()).stream()
                .filter(BlockingPolicy::isAllowed)
                .toList();
    }

    @Test
    void aPolicyAllowsItselfAndTheStricterOnes() {
        BlockingPolicy.NEVER.setForThread();
        assertThat(allowed()).containsExactly(BlockingPolicy.NEVER);
        BlockingPolicy.BOUNDED.setForThread();
        assertThat(allowed()).containsExactly(BlockingPolicy.NEVER, BlockingPolicy.BOUNDED);
    }

    @Test
    void aNewThreadMayWaitWhateverItsParentsPolicy() throws IOException {
        BlockingPolicy.NEVER.setForThread();
        FutureTask<List<BlockingPolicy>> child = new FutureTask<>(BlockingPolicyTest::allowed);
        Threads.start("test", child);
        assertThat(Threads.await(child)).containsExactly(BlockingPolicy.values());
    }

    @Test
    void aRestartNamesTheNeededPolicyAndHasNoStackTrace() {
        BlockingPolicy.BOUNDED.setForThread();
        BlockingPolicy.BOUNDED.require();
        assertThatThrownBy(BlockingPolicy.UNBOUNDED::require)
                .isInstanceOfSatisfying(BlockingPolicy.WouldBlockException.class, e -> {
                    assertThat(e.needed()).isEqualTo(BlockingPolicy.UNBOUNDED);
                    assertThat(e.getStackTrace()).isEmpty();
                });
    }
}
