package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.vfs.api.Entry;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class KernelIdTableTest {
    private record Held(long parent, Name name, long lookups) {}

    /** Enough records to cross the end of a segment and to make the hash table grow. */
    @Test
    void aSuccessorFindsExactlyTheRecordsThatWereHeld(@TempDir Path scratch) throws IOException {
        Random random = new Random(1);
        Map<Long, Held> model = new HashMap<>();
        try (Fd state = Fd.open(scratch + "/state", Fd.O_RDWR | Fd.O_CREAT)) {
            Attributes file = state.stat();
            KernelIdTable table = KernelIdTable.open(state, 4096, true);
            for (int step = 1; step <= 150_000; step++) {
                long id = 2L + random.nextInt(40_000);
                Held held = model.get(id);
                if (held != null && random.nextInt(3) == 0) {
                    table.forget(id, 1);
                    model.put(id, new Held(held.parent, held.name, held.lookups - 1));
                    model.remove(id, new Held(held.parent, held.name, 0));
                } else {
                    Name name = Name.of(id + "x".repeat((int) (id % 50 == 0 ? 1000 : id % 200)));
                    assertThat(table.hold(id % 7, name, new Entry(id, file, 0, 0, 0, true))
                                    .id())
                            .isEqualTo(id);
                    model.put(id, new Held(id % 7, name, held == null ? 1 : held.lookups + 1));
                }
                if (step % 50_000 == 0) {
                    table = KernelIdTable.open(state, 4096, false);
                }
            }
            assertThat(table.isComplete()).isTrue();
            assertThat(table.size()).isEqualTo(model.size());
            for (Map.Entry<Long, Held> pair : model.entrySet()) {
                Held held = pair.getValue();
                Entry fromANewPack = new Entry(-pair.getKey(), file, 0, 0, 0, true);
                assertThat(table.hold(held.parent, held.name, fromANewPack).id())
                        .isEqualTo(pair.getKey());
                assertThat(table.cacheIdOf(pair.getKey())).isEqualTo(-pair.getKey());
                table.forget(pair.getKey(), held.lookups);
                assertThat(table.get(pair.getKey()).name()).isEqualTo(held.name);
                table.forget(pair.getKey(), 1);
            }
            assertThat(table.size()).isZero();
        }
    }

    @Test
    void aTableThatIsStartedUnderARunningMountKnowsThatItIsIncomplete(@TempDir Path scratch) throws IOException {
        try (Fd state = Fd.open(scratch + "/state", Fd.O_RDWR | Fd.O_CREAT)) {
            KernelIdTable table = KernelIdTable.open(state, 0, false);
            table.forget(77, 3);
            assertThat(table.isComplete()).isFalse();
            assertThat(table.cacheIdOf(77)).isEqualTo(77);
        }
    }

    @Test
    void aClosedTableIsEmptyAndLeavesItsRecordsToTheSuccessor(@TempDir Path scratch) throws IOException {
        try (Fd state = Fd.open(scratch + "/state", Fd.O_RDWR | Fd.O_CREAT)) {
            Entry file = new Entry(77, state.stat(), 0, 0, 0, true);
            KernelIdTable table = KernelIdTable.open(state, 0, true);
            table.hold(Vfs.ROOT, Name.of("file"), file);
            table.close();
            table.forget(77, 1);
            assertThat(table.hold(Vfs.ROOT, Name.of("other"), file.withId(78)).id())
                    .isEqualTo(78);
            assertThat(table.get(77)).isNull();
            try (KernelIdTable successor = KernelIdTable.open(state, 0, false)) {
                assertThat(successor.size()).isOne();
                assertThat(successor.get(77).name()).isEqualTo(Name.of("file"));
            }
        }
    }
}
