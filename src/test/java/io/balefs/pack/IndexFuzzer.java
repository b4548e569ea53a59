package io.balefs.pack;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.List;

/** A Jazzer target; {@code make fuzz} runs it. Any index is damage, or gives paths that stay inside the tree. */
public final class IndexFuzzer {
    private IndexFuzzer() {}

    public static List<byte[]> seeds() {
        return List.of(HostileIndexTest.VALID);
    }

    public static void fuzzerTestOneInput(byte[] index) throws IOException {
        try {
            assertThat(HostileIndexTest.readAll(index))
                    .noneMatch(path -> ("/" + path + "/").contains("/../") || path.startsWith("/"));
        } catch (PackFormatException e) {
            assertThat(e.getMessage()).isNotBlank();
        }
    }
}
