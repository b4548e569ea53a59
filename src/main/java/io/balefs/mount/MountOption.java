package io.balefs.mount;

import io.balefs.util.Quantities;
import io.balefs.util.Tuning;
import io.balefs.vfs.api.Freshness;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/**
 * The options of a mount. Each constant here is the only declaration of its option: the flag of {@code mount} and {@code
 * run}, its line of help, its TOML key, its use in a rollout's arm and its passing to a successor all follow from the
 * constant. To add an option, declare a constant and read it with {@link MountSpec#get} where it has its effect.
 *
 * @param <T> the type of the option's value
 */
public final class MountOption<T> {
    private static final List<MountOption<?>> ALL = new ArrayList<>();

    public static final MountOption<Optional<String>> CACHE_DIR = directory(
            "cache-dir", "Where to cache, on a local disk (default: ~/.cache/balefs, or /var/tmp if that is remote).");

    public static final MountOption<Optional<Long>> CACHE_SIZE = optional(
            "cache-size",
            "SIZE",
            Quantities::bytes,
            "Limit for the whole cache directory (default: half the free space; 0 caches no data).");

    public static final MountOption<Optional<String>> PACKS =
            directory("packs", "The pack to use (default: SOURCE.balefs).");

    public static final MountOption<Optional<String>> PACK_DIR =
            directory("pack-dir", "A store of many datasets' packs, each found by its source (default: none).");

    public static final MountOption<Boolean> NO_PACKS = newSwitch("no-packs", "Use no pack.");

    public static final MountOption<Boolean> AUTO_PACK =
            newSwitch("auto-pack", "Pack a source that has no current pack, in the background.");

    public static final MountOption<Freshness> FRESHNESS = withDefault(
            "freshness",
            "auto|sampled|environment|strict|frozen",
            text -> Quantities.choice(text, List.of(Freshness.values())),
            Freshness.AUTO,
            "How changes on the source are found (default: what the pack records, or auto).");

    public static final MountOption<Duration> TTL = withDefault(
            "ttl",
            "DURATION",
            Quantities::duration,
            Duration.ofSeconds(60),
            "How long an answer from the source is trusted (default: 60s).");

    public static final MountOption<Double> CHECK_RATE = withDefault(
            "check-rate",
            "N",
            Quantities::rate,
            50.0,
            "Requests a second for optional checks under auto and sampled, over all of a job's nodes (default: 50).");

    public static final MountOption<List<String>> LIVE =
            repeatable("live", "GLOB", "Never cache paths that match. May be repeated.");

    public static final MountOption<Integer> FETCH_AHEAD = withDefault(
            "fetch-ahead",
            "N",
            text -> Quantities.wholeNumber(text, 0, Tuning.CURRENT.maxDirectoryPrefetches()),
            8,
            "Source requests at a time for fetching a busy directory's unpacked files ahead (default: 8; 0 turns it off).");

    public static final MountOption<Optional<Long>> SOURCE_BANDWIDTH = optional(
            "source-bandwidth",
            "RATE",
            Quantities::bytesPerSecond,
            "Bytes a second that background fetching may take from the source, over all of a job's nodes (default: no limit).");

    /** The text of {@link #CLUSTER} that overrides a default with no cluster at all. */
    public static final String OFF = "off";

    public static final MountOption<Optional<String>> CLUSTER = declare(
            "cluster",
            Form.PATH,
            "DIR",
            "Share data and checks with the nodes that name this private directory on the shared filesystem (default: off).",
            texts -> last(texts).filter(text -> !text.equalsIgnoreCase(OFF)));
    public static final MountOption<Optional<String>> CLUSTER_ADDRESS = optional(
            "cluster-address",
            "ADDRESS",
            Quantities::hostOrInterface,
            "The address or interface at which other nodes reach this one (default: the one that leads to the source's server).");
    public static final MountOption<TransportKind> TRANSPORT = withDefault(
            "transport",
            "kernel|jnr-fuse",
            text -> Quantities.choice(text, List.of(TransportKind.values())),
            TransportKind.KERNEL,
            "How to talk to the kernel (default: kernel).");

    public static final MountOption<Boolean> WRITABLE =
            newSwitch("writable", "Pass writes and locks through to the source (default: read-only).");

    public static final MountOption<Boolean> ALLOW_OTHER =
            newSwitch("allow-other", "Let other users in, as the source's modes and POSIX ACLs allow.");

    public static final MountOption<Optional<InetSocketAddress>> METRICS =
            optional("metrics", "HOST:PORT", Quantities::address, "Serve Prometheus metrics there (default: off).");

    public static final MountOption<Boolean> GPU_METRICS =
            newSwitch("gpu-metrics", "Add the node's GPUs to --metrics. This loads NVIDIA's NVML into the daemon.");

    /** The values of {@link #TRANSPORT}. */
    public enum TransportKind {
        KERNEL,
        JNR_FUSE
    }

    /** How an option is given. */
    public enum Form {
        /** The flag takes no value. Its text is "true" or "false". */
        SWITCH,
        VALUE,
        /** The value is a path, which a successor gets as an absolute path. */
        PATH,
        REPEATABLE
    }

    private final String name;
    private final Form form;
    private final String label;
    private final String description;
    private final Function<List<String>, T> parser;

    private MountOption(String name, Form form, String label, String description, Function<List<String>, T> parser) {
        this.name = name;
        this.form = form;
        this.label = label;
        this.description = description;
        this.parser = parser;
    }

    /** Every option, in the order of the help. */
    public static List<MountOption<?>> all() {
        return List.copyOf(ALL);
    }

    /** The flag without its dashes, which is also the TOML key. */
    public String name() {
        return name;
    }

    public Form form() {
        return form;
    }

    /** What the help calls the value. For a choice, this is the choices separated by "|". */
    public String label() {
        return label;
    }

    public String description() {
        return description;
    }

    /**
     * The value for the texts that were given, which is the default if there are none.
     *
     * @throws IllegalArgumentException with the reason, if a text is not valid
     */
    public T parse(List<String> texts) {
        return parser.apply(texts);
    }

    /** The Makefile finds the calls of this method, to tell native/supervisor/arguments.c which flags take no value. */
    private static MountOption<Boolean> newSwitch(String name, String description) {
        return declare(name, Form.SWITCH, "", description, texts -> last(texts).equals(Optional.of("true")));
    }

    private static MountOption<Optional<String>> directory(String name, String description) {
        return declare(name, Form.PATH, "DIR", description, MountOption::last);
    }

    private static <T> MountOption<Optional<T>> optional(
            String name, String label, Function<String, T> parser, String description) {
        return declare(
                name, Form.VALUE, label, description, texts -> last(texts).map(parser));
    }

    private static <T> MountOption<T> withDefault(
            String name, String label, Function<String, T> parser, T defaultValue, String description) {
        return declare(
                name,
                Form.VALUE,
                label,
                description,
                texts -> last(texts).map(parser).orElse(defaultValue));
    }

    private static MountOption<List<String>> repeatable(String name, String label, String description) {
        return declare(name, Form.REPEATABLE, label, description, texts -> texts);
    }

    private static <T> MountOption<T> declare(
            String name, Form form, String label, String description, Function<List<String>, T> parser) {
        MountOption<T> option = new MountOption<>(name, form, label, description, parser);
        ALL.add(option);
        return option;
    }

    private static Optional<String> last(List<String> texts) {
        return texts.isEmpty() ? Optional.empty() : Optional.of(texts.get(texts.size() - 1));
    }
}
