package io.balefs.sys;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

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

    @Test
    void aClosedDescriptorDoesNotReachTheFileThatReusesItsNumber(@TempDir Path scratch) throws IOException {
        Fd closed = Fd.open(scratch + "/first", Fd.O_RDWR | Fd.O_CREAT);
        closed.close();
        try (Fd next = Fd.open(scratch + "/second", Fd.O_RDWR | Fd.O_CREAT)) {
            closed.close();
            assertThatThrownBy(() -> closed.truncate(1))
                    .isInstanceOfSatisfying(
                            ErrnoException.class, e -> assertThat(e.errno()).isEqualTo(Errno.EBADF));
            assertThatThrownBy(() -> InodeCalls.reopen(closed, Fd.O_RDONLY)).isInstanceOf(ErrnoException.class);
            assertThat(next.stat().size()).isZero();
        }
    }

    @Test
    void aMemoryFileKeepsItsContentsAndHasNoName() throws IOException {
        try (Fd file = Fd.memoryFile("test")) {
            FdStreams.output(file).write(new byte[] {1, 2});
            assertThat(FdStreams.readAll(file.procPath())).containsExactly(1, 2);
            assertThat(file.stat().links()).isZero();
        }
    }

    @Test
    void theBuilderSetsEveryAttribute() {
        Attributes built = Attributes.builder()
                .mode(1)
                .owner(2, 3)
                .links(4)
                .device(5)
                .rdev(6)
                .inode(7)
                .size(8)
                .blocks(9)
                .atime(10, 13)
                .mtime(11, 14)
                .ctime(12, 15)
                .blockSize(16)
                .build();
        assertThat(built.toBuilder().build())
                .isEqualTo(new Attributes(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16));
    }
}
