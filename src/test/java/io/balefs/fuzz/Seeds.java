package io.balefs.fuzz;

import io.balefs.cluster.PeerRequestFuzzer;
import io.balefs.fuse.kernel.RequestFuzzer;
import io.balefs.pack.IndexFuzzer;
import io.balefs.pack.ManifestFuzzer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Writes a fuzzer's first inputs into its corpus. */
public final class Seeds {
    private Seeds() {}

    public static void main(String[] arguments) throws IOException {
        List<byte[]> seeds =
                switch (arguments[0]) {
                    case "pack-ManifestFuzzer" -> ManifestFuzzer.seeds();
                    case "pack-IndexFuzzer" -> IndexFuzzer.seeds();
                    case "cluster-PeerRequestFuzzer" -> PeerRequestFuzzer.seeds();
                    default -> RequestFuzzer.seeds();
                };
        for (int i = 0; i < seeds.size(); i++) {
            Files.write(Path.of(arguments[1], "seed-" + i), seeds.get(i));
        }
    }
}
