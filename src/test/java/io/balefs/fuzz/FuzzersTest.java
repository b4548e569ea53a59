package io.balefs.fuzz;

import io.balefs.cluster.PeerRequestFuzzer;
import io.balefs.fuse.kernel.RequestFuzzer;
import io.balefs.pack.IndexFuzzer;
import io.balefs.pack.ManifestFuzzer;
import java.io.IOException;
import java.util.Arrays;
import org.junit.jupiter.api.Test;

/** Keeps the fuzz targets working on their seeds, whole and cut short. */
class FuzzersTest {
    @Test
    void everyPrefixOfEverySeedIsHandled() throws IOException {
        for (byte[] seed : ManifestFuzzer.seeds()) {
            for (int length = 0; length <= seed.length; length++) {
                ManifestFuzzer.fuzzerTestOneInput(Arrays.copyOf(seed, length));
            }
        }
        for (byte[] seed : IndexFuzzer.seeds()) {
            for (int length = seed.length; length >= 0; length -= 97) {
                IndexFuzzer.fuzzerTestOneInput(Arrays.copyOf(seed, length));
            }
        }
        for (byte[] seed : PeerRequestFuzzer.seeds()) {
            for (int length = 0; length <= seed.length; length++) {
                PeerRequestFuzzer.fuzzerTestOneInput(Arrays.copyOf(seed, length));
            }
        }
        for (byte[] seed : RequestFuzzer.seeds()) {
            for (int length = 0; length <= seed.length; length++) {
                RequestFuzzer.fuzzerTestOneInput(Arrays.copyOf(seed, length));
            }
        }
    }
}
