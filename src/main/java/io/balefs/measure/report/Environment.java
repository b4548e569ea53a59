package io.balefs.measure.report;

import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.util.HumanFormat;
import io.balefs.util.Installation;
import java.io.IOException;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Where a run was made.
 *
 * @param filesystem the type of the one that was measured
 */
public record Environment(
        String startedAt,
        String balefs,
        String java,
        String kernel,
        String host,
        int ranks,
        int processors,
        long memoryBytes,
        List<String> gpus,
        String filesystem) {
    public static Environment capture(int ranks, List<String> gpus, String path) throws IOException {
        return new Environment(
                Instant.ofEpochMilli(ProcessHandle.current()
                                .info()
                                .startInstant()
                                .map(Instant::toEpochMilli)
                                .orElseGet(System::currentTimeMillis))
                        .toString(),
                Installation.version(),
                System.getProperty("java.version"),
                System.getProperty("os.version"),
                Host.name(),
                ranks,
                Runtime.getRuntime().availableProcessors(),
                Host.memoryBytes(),
                gpus,
                path.isEmpty()
                        ? ""
                        : MountEntry.holding(path).map(MountEntry::type).orElse(""));
    }

    /** What has to be equal for two runs to be compared. */
    Map<String, String> conditions() {
        Map<String, String> all = new LinkedHashMap<>();
        all.put("host", host);
        all.put("ranks", Integer.toString(ranks));
        all.put("processors", Integer.toString(processors));
        all.put("memory", HumanFormat.size(memoryBytes));
        all.put("GPUs", gpus.isEmpty() ? "none" : String.join(", ", gpus));
        all.put("kernel", kernel);
        return all;
    }
}
