package io.balefs.cli.mount;

import io.balefs.cli.common.OptionValues;
import io.balefs.mount.PathArguments;
import io.balefs.source.Globs;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.vfs.Freshness;
import io.balefs.vfs.VfsSettings;
import java.io.IOException;
import java.math.BigDecimal;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;

/** The options that shape a mount. */
public final class MountOptions {
    /** A person at a shell gets this many exact answers at once for each unit of {@code --check-rate}. */
    private static final int BURST_CHECKS_FOR_A_REQUEST_A_SECOND = 4;

    /** On Lustre 2.17, 499 checks took 827 requests for attributes and 522 for sizes. */
    private static final int REQUESTS_FOR_A_CHECK = 3;

    /** On how many nodes the job runs. This is no option: it comes from the environment and the job's command. */
    public int nodes = 1;

    public enum TransportKind {
        KERNEL,
        JNR_FUSE
    }

    @Option(
            names = "--cache-dir",
            paramLabel = "DIR",
            description = "Where to cache, on a local disk (default: ~/.cache/balefs, or /var/tmp if that is remote).")
    public @Nullable String cacheDir;

    @Option(
            names = "--cache-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "Limit for the whole cache directory (default: half the free space; 0 caches no data).")
    public @Nullable Long cacheSize;

    @Option(names = "--packs", paramLabel = "DIR", description = "The pack to use (default: SOURCE.balefs).")
    public @Nullable String packs;

    @Option(names = "--no-packs", description = "Use no pack.")
    public boolean noPacks;

    @Option(
            names = "--freshness",
            paramLabel = "auto|strict|frozen",
            converter = FreshnessChoice.class,
            description = "How changes on the source are found (default: auto).")
    public Freshness freshness = Freshness.AUTO;

    @Option(
            names = "--ttl",
            paramLabel = "DURATION",
            converter = OptionValues.Time.class,
            description = "How long a change may go unseen (default: 60s).")
    public Duration ttl = Duration.ofSeconds(60);

    @Option(
            names = "--check-rate",
            paramLabel = "N",
            converter = OptionValues.Rate.class,
            description =
                    "Requests a second for checking files for edits under auto, over all of a job's nodes (default: 50).")
    double checkRate = 50;

    @Option(names = "--live", paramLabel = "GLOB", description = "Never cache paths that match. May be repeated.")
    public List<String> live = new ArrayList<>();

    @Option(
            names = "--fetch-ahead",
            paramLabel = "N",
            converter = OptionValues.Concurrency.class,
            description =
                    "Source requests at a time for fetching a busy directory's unpacked files ahead (default: 8; 0 turns it off).")
    int fetchAhead = 8;

    @Option(
            names = "--transport",
            paramLabel = "kernel|jnr-fuse",
            converter = TransportChoice.class,
            description = "How to talk to the kernel (default: kernel).")
    public TransportKind transport = TransportKind.KERNEL;

    @Option(names = "--writable", description = "Pass writes and locks through to the source (default: read-only).")
    public boolean writable;

    @Option(names = "--allow-other", description = "Let other users in, as the source's modes and POSIX ACLs allow.")
    public boolean allowOther;

    @Option(
            names = "--metrics",
            paramLabel = "HOST:PORT",
            converter = OptionValues.Address.class,
            description = "Serve Prometheus metrics there (default: off).")
    public @Nullable InetSocketAddress metrics;

    static final class FreshnessChoice implements ITypeConverter<Freshness> {
        @Override
        public Freshness convert(String text) {
            return OptionValues.choice(text, List.of(Freshness.values()));
        }
    }

    static final class TransportChoice implements ITypeConverter<TransportKind> {
        @Override
        public TransportKind convert(String text) {
            return OptionValues.choice(text, List.of(TransportKind.values()));
        }
    }

    /** These options as arguments that mean the same in any working directory. */
    List<String> toArguments(@Nullable String cachePath) throws IOException {
        Map<String, Object> values = new LinkedHashMap<>();
        values.put("cache-dir", cachePath);
        values.put("cache-size", cacheSize);
        values.put("packs", packs == null ? null : PathArguments.resolve("pack", packs));
        values.put("no-packs", noPacks);
        values.put("freshness", OptionValues.nameOf(freshness));
        values.put("ttl", BigDecimal.valueOf(ttl.toNanos(), 9).toPlainString());
        values.put("check-rate", String.format(Locale.ROOT, "%.9f", checkRate));
        values.put("fetch-ahead", fetchAhead);
        values.put("allow-other", allowOther);
        values.put("writable", writable ? true : null);
        values.put("metrics", metrics == null ? null : metrics.getHostString() + ":" + metrics.getPort());
        values.values().removeIf(Objects::isNull);
        return Stream.concat(
                        values.entrySet().stream().map(option -> "--" + option.getKey() + "=" + option.getValue()),
                        live.stream().map(glob -> "--live=" + glob))
                .toList();
    }

    /** Refuses options that do not go together. */
    VfsSettings settings(String sourcePath, String mountPoint, CommandSpec spec) {
        if (noPacks && packs != null) {
            throw new ParameterException(spec.commandLine(), "--packs and --no-packs contradict each other");
        }
        if (allowOther && transport != TransportKind.KERNEL) {
            throw new ParameterException(
                    spec.commandLine(), "--allow-other needs the kernel transport, since jnr-fuse cannot enforce ACLs");
        }
        if (writable && transport != TransportKind.KERNEL) {
            throw new ParameterException(
                    spec.commandLine(), "--writable needs the kernel transport; jnr-fuse is read-only");
        }
        if (writable && allowOther && Host.uid() != 0) {
            throw new ParameterException(
                    spec.commandLine(),
                    "--writable with --allow-other needs root, to write as each caller. Let each user mount it, or use balefs run.");
        }
        List<String> globs = new ArrayList<>();
        for (String glob : live) {
            String root = LocalPaths.isWithin(glob, mountPoint) ? mountPoint : sourcePath;
            globs.add(LocalPaths.isWithin(glob, root) ? "/" + LocalPaths.relative(glob, root) : glob);
        }
        double rate = checkRate / nodes;
        try {
            return new VfsSettings(
                    freshness,
                    ttl,
                    rate / REQUESTS_FOR_A_CHECK,
                    rate * BURST_CHECKS_FOR_A_REQUEST_A_SECOND,
                    new Globs(globs),
                    fetchAhead,
                    allowOther);
        } catch (IllegalArgumentException e) {
            throw new ParameterException(spec.commandLine(), "Invalid value for option '--live': " + e.getMessage(), e);
        }
    }
}
