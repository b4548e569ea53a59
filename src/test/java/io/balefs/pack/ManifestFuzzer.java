package io.balefs.pack;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Name;
import java.io.IOException;
import java.util.List;

/** A Jazzer target; {@code make fuzz} runs it. Any manifest is damage, or survives being written and read again. */
public final class ManifestFuzzer {
    private ManifestFuzzer() {}

    public static List<byte[]> seeds() throws IOException {
        return List.of(HostileIndexTest.manifestOf("index", 1).toJson());
    }

    public static void fuzzerTestOneInput(byte[] json) throws IOException {
        Manifest manifest;
        try {
            manifest = Manifest.parse(json);
        } catch (PackFormatException e) {
            return;
        }
        assertThat(manifest.parts()).allMatch(part -> Name.of(part.name()).isValid() && part.sizeBytes() >= 0);
        assertThat(Manifest.parse(manifest.toJson())).isEqualTo(manifest);
    }
}
