package io.balefs.sys;

import static org.assertj.core.api.Assertions.assertThat;

import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class ByteStringsTest {
    @Property(seed = "1")
    void anyBytesSurvive(@ForAll byte[] bytes) {
        assertThat(ByteStrings.encode(ByteStrings.decode(bytes))).isEqualTo(bytes);
    }

    @Test
    void controlCharactersAndStrayBytesAreShownAsText() {
        assertThat(ByteStrings.printable(
                        ByteStrings.decode(new byte[] {'a', 27, '\n', (byte) 0xFF, (byte) 0xC3, (byte) 0xA9})))
                .isEqualTo("a\\x1b\\x0a\\xffé");
    }
}
