package io.balefs.db;

import static io.balefs.db.RocksStoreTest.bytes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Await;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class RecoveringDatabaseTest {
    private static final byte[] KEY = bytes("key");
    private static final byte[] VALUE = bytes("value");

    private final BlockCache cache = new BlockCache(1 << 20);
    private final Warnings warnings = new Warnings();

    @TempDir
    Path path;

    private Fd directory;

    @BeforeEach
    void writeOneKey() throws IOException {
        directory = Fd.open(path.toString(), Fd.O_RDONLY | Fd.O_DIRECTORY);
        try (RecoveringDatabase database = open()) {
            database.write(new Batch().put(KEY, VALUE));
        }
    }

    @AfterEach
    void close() {
        directory.close();
        cache.close();
    }

    private RecoveringDatabase open() throws IOException {
        return RecoveringDatabase.open(directory, cache, warnings);
    }

    @Test
    void theNewestStoreIsOpenedAndOlderOnesAreRemoved() throws IOException {
        Files.move(path.resolve("db-0"), path.resolve("db-10"));
        Files.createDirectory(path.resolve("db-9"));
        try (RecoveringDatabase database = open()) {
            assertThat(database.get(KEY)).isEqualTo(VALUE);
            assertThat(directory.names()).containsExactly(Name.of("db-10"));
        }
        assertThat(warnings.latest()).isEmpty();
    }

    @Test
    void damageThatIsFoundByAReadStartsANewStoreOnDisk() throws IOException {
        try (DirectoryStream<Path> tables = Files.newDirectoryStream(path.resolve("db-0"), "*.sst")) {
            for (Path table : tables) {
                byte[] contents = Files.readAllBytes(table);
                contents[4] ^= 1; // The first data block is at the start, and opening does not read it.
                Files.write(table, contents);
            }
        }
        try (RecoveringDatabase database = open()) {
            assertThat(database.getIncludingAbandoned(KEY)).isNull();
            assertThat(database.incarnation()).isOne();
            assertThat(database.isInMemory()).isFalse();
        }
        assertThat(directory.names()).containsExactly(Name.of("db-1"));
        assertThat(warnings.latest()).map(Warnings.Warning::kind).containsExactly("index_damaged");
    }

    @Test
    void aStoreThatIsLeftForMemoryCanStillBeReadButNotReopened() throws IOException {
        try (RecoveringDatabase database = open()) {
            database.moveToMemory("no room");
            database.moveToMemory("no room");
            assertThat(database.incarnation()).isOne();
            assertThat(database.get(KEY)).isNull();
            assertThat(database.getIncludingAbandoned(KEY)).isEqualTo(VALUE);
        }
        assertThat(directory.names()).isEmpty();
        assertThat(warnings.latest()).map(Warnings.Warning::kind).containsExactly("cache_disk");
    }

    @Test
    void closingUnderACallerGivesThatCallerAnErrorAndCanBeRepeated() throws IOException {
        RecoveringDatabase database = open();
        FutureTask<Void> caller = new FutureTask<>(() -> {
            while (true) {
                database.write(new Batch().put(KEY, VALUE));
                database.range(KEY, KEY, 1);
            }
        });
        Threads.start("test", caller);
        Await.until("the caller is busy", () -> database.writes() > 100);
        database.close();
        database.close();
        assertThatThrownBy(() -> Threads.await(caller))
                .isInstanceOfSatisfying(
                        ErrnoException.class, e -> assertThat(e.errno()).isEqualTo(Errno.ENOTCONN));
    }
}
