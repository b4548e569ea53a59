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
 * The machine and the software on which a report was made.
 *
 * @param balefs the version of balefs
 * @param filesystem the type of the filesystem that was measured, or empty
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
    /** Describes this process. {@code path} is on the measured filesystem, or is empty if there is none. */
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

    /** The properties that have to be equal for two reports to be comparable. */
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
