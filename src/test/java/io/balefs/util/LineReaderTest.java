package io.balefs.util;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.ByteStrings;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class LineReaderTest {
    private static List<String> lines(byte[] file) throws IOException {
        LineReader list = new LineReader("list.txt", new ByteArrayInputStream(file));
        List<String> lines = new ArrayList<>();
        for (String line; (line = list.nextFilled()) != null; ) {
            lines.add(line);
        }
        return lines;
    }

    @ParameterizedTest
    @ValueSource(strings = {"a\né/b\n", "a\r\né/b", "a\ré/b\r", "\n\na\n \t\né/b\n\n", "a\n\uFEFFé/b\r\n\u001A"})
    void everyWayOfSavingGivesTheSamePaths(String text) throws IOException {
        assertThat(lines(text.getBytes(UTF_8))).containsExactly("a", "é/b");
        for (String charset : List.of("UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE")) {
            assertThat(lines(("\uFEFF" + text).getBytes(Charset.forName(charset))))
                    .as(charset)
                    .containsExactly("a", "é/b");
        }
    }

    @Test
    void bytesThatAreNotUtf8AreKept() throws IOException {
        assertThat(ByteStrings.encode(lines(new byte[] {'a', (byte) 0xE9}).get(0)))
                .containsExactly('a', 0xE9);
    }

    @Test
    void aBinaryFileIsRefusedWithItsLine() {
        assertThatThrownBy(() -> lines("a\nb\0".getBytes(UTF_8)))
                .hasMessageContaining("list.txt")
                .hasMessageContaining("line 2 has a NUL");
        assertThatThrownBy(() -> lines("x".repeat(70_000).getBytes(UTF_8))).hasMessageContaining("longer than 64 KiB");
    }
}
