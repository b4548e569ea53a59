package io.balefs.sys;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Instant;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class FdTest {
    @Test
    void fstatAndStatxGiveTheSameAttributes(@TempDir Path scratch) throws IOException {
        Path file = Files.write(scratch.resolve("file"), new byte[12_345]);
        Files.setLastModifiedTime(file, FileTime.from(Instant.ofEpochSecond(1000, 7)));
        for (String path : List.of(file.toString(), scratch.toString(), "/dev/zero")) {
            try (Fd open = Fd.open(path, Fd.O_PATH)) {
                assertThat(open.fstat(0)).isEqualTo(open.stat());
            }
        }
    }
}
