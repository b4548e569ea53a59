package io.balefs.db;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class RocksStoreTest {
    @TempDir
    Path directory;

    static byte[] bytes(String text) {
        return text.getBytes(ISO_8859_1);
    }

    private RocksStore scratchWith(String... keys) throws IOException {
        RocksStore store = RocksStore.openScratch(directory.toString());
        for (String key : keys) {
            store.put(bytes(key), bytes("value"));
        }
        return store;
    }

    @Test
    void aScanVisitsOnePrefixInUnsignedOrderAndDoesNotSeeItsOwnWrites() throws IOException {
        try (RocksStore store = scratchWith("ab\u00ff", "a", "ab1", "ab", "b")) {
            List<String> seen = new ArrayList<>();
            store.scan(bytes("ab"), (key, value) -> {
                seen.add(new String(key, ISO_8859_1));
                store.put(bytes("ab2"), value);
            });
            assertThat(seen).containsExactly("ab", "ab1", "ab\u00ff");
            assertThat(store.get(bytes("ab2"))).isEqualTo(bytes("value"));
        }
    }

    @Test
    void aRangeHasAStartAndALimit() throws IOException {
        try (RocksStore store = scratchWith("a1", "a2", "a3", "a4", "b1")) {
            assertThat(store.range(bytes("a"), bytes("a2"), 2))
                    .map(pair -> new String(pair.getKey(), ISO_8859_1))
                    .containsExactly("a2", "a3");
            assertThat(store.range(bytes("a"), bytes("a4"), 9)).hasSize(1);
        }
    }

    @Test
    void aVisitorsFailureIsNotTakenForTheStores() throws IOException {
        IOException failure = new IOException("from the visitor");
        try (RocksStore store = scratchWith("a")) {
            assertThatThrownBy(() -> store.scan(bytes("a"), (key, value) -> {
                        throw failure;
                    }))
                    .isSameAs(failure);
        }
        assertThatThrownBy(() -> RocksStore.openScratch(directory + "/missing/store"))
                .isInstanceOf(StoreException.class);
    }

    @Test
    void storesThatShareABlockCacheKeepTheirOwnContentsAndOutliveTheCache() throws IOException {
        BlockCache cache = new BlockCache(1 << 20);
        try (RocksStore first = RocksStore.openInMemory(cache);
                RocksStore second = RocksStore.openInMemory(cache)) {
            first.write(new Batch()
                    .put(bytes("k"), bytes("1"))
                    .put(bytes("x"), bytes("1"))
                    .delete(bytes("x")));
            second.put(bytes("k"), bytes("2"));
            first.flush();
            second.flush();
            cache.close();
            assertThat(first.get(bytes("k"))).isEqualTo(bytes("1"));
            assertThat(first.get(bytes("x"))).isNull();
            assertThat(second.get(bytes("k"))).isEqualTo(bytes("2"));
        }
        try (RocksStore late = RocksStore.openInMemory(cache)) {
            assertThat(late.get(bytes("k"))).isNull();
        }
    }
}
