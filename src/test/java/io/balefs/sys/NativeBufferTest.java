package io.balefs.sys;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class NativeBufferTest {
    @Test
    void theSystemPageIsTheOneThatTheCLibraryReports() throws IOException {
        Process getconf = new ProcessBuilder("getconf", "PAGESIZE").start();
        assertThat(getconf.getInputStream()).hasContent(Integer.toString(NativeBuffer.SYSTEM_PAGE_BYTES));
    }

    /** A writable mount's node table starts 4 KiB into a page where pages are 64 KiB. */
    @Test
    void aSharedMappingCanStartInTheMiddleOfAPage(@TempDir Path scratch) throws IOException {
        Path path = Files.createFile(scratch.resolve("state"));
        int page = NativeBuffer.SYSTEM_PAGE_BYTES;
        int offset = page + page / 16;
        try (Fd file = Fd.open(path.toString(), Fd.O_RDWR);
                NativeBuffer shared = NativeBuffer.share(file, offset, page)) {
            shared.bytes().put(0, (byte) 1).put(page - 1, (byte) 2);
        }
        byte[] expected = new byte[offset + page];
        expected[offset] = 1;
        expected[offset + page - 1] = 2;
        assertThat(path).hasBinaryContent(expected);
    }

    @Test
    void accessAfterClosingThrowsInsteadOfTouchingUnmappedMemory() {
        NativeBuffer buffer = NativeBuffer.allocate(64);
        buffer.close();
        buffer.close();
        assertThatThrownBy(() -> buffer.bytes().getLong(0)).isInstanceOf(IndexOutOfBoundsException.class);
        assertThatThrownBy(() -> buffer.toArray(0, 8)).isInstanceOf(IndexOutOfBoundsException.class);
        assertThatThrownBy(() -> buffer.crc32c(0, 8)).isInstanceOf(IndexOutOfBoundsException.class);
        assertThatThrownBy(() -> buffer.address(0, 8)).isInstanceOf(IndexOutOfBoundsException.class);
    }
}
