package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

final class FdCacheTest {
    private final FdCache<String, FakeFile> cache = new FdCache<>(2);

    private static final class FakeFile implements FdCache.OpenFile {
        int closes;

        @Override
        public void close() {
            closes++;
        }
    }

    private FakeFile addIdle(String key) {
        try (FdCache.Lease<FakeFile> lease = cache.add(key, new FakeFile())) {
            return lease.file();
        }
    }

    @Test
    void aDroppedFileIsClosedByItsLastUser() {
        FakeFile file = addIdle("key");
        FdCache.Lease<FakeFile> first = cache.find("key");
        FdCache.Lease<FakeFile> second = cache.find("key");
        cache.drop("key");
        assertThat(cache.find("key")).isNull();
        first.close();
        assertThat(file.closes).isZero();
        second.close();
        assertThat(file.closes).isOne();
    }

    @Test
    void aReplacedOrUnwantedFileIsClosed() {
        FakeFile replaced = addIdle("a");
        FakeFile kept = addIdle("a");
        FakeFile unwanted = addIdle("b");
        cache.dropIf("b"::equals);
        assertThat(List.of(replaced.closes, kept.closes, unwanted.closes)).containsExactly(1, 0, 1);
    }

    @Test
    void noMoreThanTheLimitStayOpenAndClosingLeavesNone() {
        List<FakeFile> files = new ArrayList<>();
        for (int i = 0; i < 10; i++) {
            files.add(addIdle("key" + i));
        }
        cache.closeIdle();
        assertThat(files).filteredOn(file -> file.closes == 0).hasSize(2);
        cache.close();
        files.add(addIdle("after closing"));
        assertThat(files).allMatch(file -> file.closes == 1);
    }
}
