package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import io.balefs.measure.sizing.Requirements;
import java.time.Duration;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Option;
import picocli.CommandLine.TypeConversionException;

/** The options of {@code balefs size}, which come from flags or from a TOML file. */
public final class SizeOptions {
    @Option(
            names = "--gpus",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "GPUs that run at once.")
    public int gpus;

    @Option(
            names = "--gpus-per-server",
            paramLabel = "N",
            converter = OptionValues.SmallCount.class,
            description = "Default: 8.")
    int gpusPerServer = 8;

    @Option(
            names = "--sample-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "One sample, or one frame of it, such as 200KB.")
    long sampleBytes;

    @Option(
            names = "--frames",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "Frames in a sample (default: 1).")
    int frames = 1;

    @Option(
            names = "--batch",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "Samples a step, for one GPU.")
    int batch;

    @Option(
            names = "--steps-per-second",
            paramLabel = "N",
            converter = OptionValues.Positive.class,
            description = "When nothing waits for data.")
    public double stepsPerSecond;

    @Option(
            names = "--dataset-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "What one epoch reads.")
    long epochBytes;

    @Option(
            names = "--total-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "All the data that is kept, hot or not.")
    long totalBytes;

    @Option(
            names = "--parameters",
            paramLabel = "N",
            converter = OptionValues.Parameters.class,
            description = "The model's size, such as 70B or 70e9.")
    public double parameters;

    @Option(
            names = "--bytes-per-parameter",
            paramLabel = "N",
            converter = OptionValues.Positive.class,
            description = "In a checkpoint (default: 14; 7.2 for bf16 with two moments).")
    double bytesPerParameter = 14;

    @Option(
            names = "--checkpoint-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "In place of those two.")
    long checkpointBytes;

    @Option(
            names = "--write-window",
            paramLabel = "DURATION",
            converter = OptionValues.PositiveDuration.class,
            description = "How long a checkpoint may take (default: 30s).")
    Duration writeWindow = Duration.ofSeconds(30);

    @Option(
            names = "--checkpoint-interval",
            paramLabel = "DURATION",
            converter = OptionValues.PositiveDuration.class,
            description = "From one to the next (default: 10m).")
    Duration interval = Duration.ofMinutes(10);

    @Option(
            names = "--keep-checkpoints",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "How many stay on the hot tier (default: 3).")
    int kept = 3;

    @Option(
            names = "--replicas",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "Copies of the model that load at once.")
    int replicas;

    @Option(
            names = "--model-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "What each loads (default: 2 bytes a parameter).")
    long modelBytes;

    @Option(
            names = "--load-window",
            paramLabel = "DURATION",
            converter = OptionValues.PositiveDuration.class,
            description = "How long that may take (default: 60s).")
    Duration loadWindow = Duration.ofSeconds(60);

    @Option(names = "--serving", description = "The cluster only serves weights, and does not train.")
    boolean serving;

    @Option(
            names = "--hosts",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "Check this many storage hosts (default: work it out).")
    int hosts;

    @Option(
            names = "--host-ports",
            paramLabel = "1|2",
            converter = OptionValues.SmallCount.class,
            description = "400G ports on a storage host (default: 1).")
    int ports = 1;

    @Option(
            names = "--host-bandwidth",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "What one delivers a second (default: 25GB, or 40GB with two ports).")
    long hostBytesPerSecond;

    @Option(
            names = "--protection",
            paramLabel = "DATA+PARITY",
            converter = ProtectionConverter.class,
            description = "The stripe (default: 6+2, or narrower to fit the hosts).")
    Requirements.@Nullable Protection protection;

    @Option(
            names = "--racks",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "Check that the hosts survive losing one of this many.")
    int racks;

    static final class ProtectionConverter implements ITypeConverter<Requirements.Protection> {
        @Override
        public Requirements.Protection convert(String text) {
            Matcher scheme = Pattern.compile("\\s*([1-9]\\d{0,2})\\s*\\+\\s*([1-9]\\d?)\\s*")
                    .matcher(text);
            if (!scheme.matches()) {
                throw new TypeConversionException("'" + text + "' is not a scheme such as 6+2");
            }
            return new Requirements.Protection(Integer.parseInt(scheme.group(1)), Integer.parseInt(scheme.group(2)));
        }
    }

    Requirements requirements() {
        return new Requirements(
                gpus,
                gpusPerServer,
                serving,
                new Requirements.Reads(
                        (double) sampleBytes, frames, batch, stepsPerSecond, (double) epochBytes, (double) totalBytes),
                new Requirements.Checkpoints(
                        parameters,
                        bytesPerParameter,
                        (double) checkpointBytes,
                        seconds(writeWindow),
                        seconds(interval),
                        kept),
                new Requirements.ModelLoads(replicas, (double) modelBytes, seconds(loadWindow)),
                new Requirements.Storage(hosts, ports, (double) hostBytesPerSecond, protection, racks));
    }

    private static double seconds(Duration duration) {
        return duration.toNanos() / 1e9;
    }
}
