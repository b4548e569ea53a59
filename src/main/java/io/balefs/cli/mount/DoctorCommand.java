package io.balefs.cli.mount;

import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.doctor.Checks;
import io.balefs.doctor.Doctor;
import io.balefs.mount.MountOption;
import io.balefs.pack.LinkSummary;
import io.balefs.sys.Host;
import io.balefs.util.Json;
import io.balefs.util.Quantities;
import java.io.IOException;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(description = "Check whether balefs can work here, say how to fix what cannot, and show the settings.")
public final class DoctorCommand implements Callable<Integer> {
    private static final String BUILT_IN = "built in";

    @Parameters(arity = "0..1", paramLabel = "SOURCE", description = "A dataset to check too.")
    @Nullable
    String sourceArgument;

    @Mixin
    CommandSpec mountFlags = MountFlags.create(List.of(MountOption.CACHE_DIR, MountOption.PACKS, MountOption.PACK_DIR));

    @Mixin
    MountConfigFile configuration;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Spec
    CommandSpec command;

    /** What {@code balefs doctor --json} prints. {@code ok} says that no check failed. */
    record Report(
            int schema,
            boolean ok,
            List<Checks.Check> checks,
            List<Setting> settings,
            List<String> defaultsFiles,
            @Nullable LinkSummary outsideLinks) {}

    /** A mount option's value as it would be typed, or null if it has none, and where that value comes from. */
    record Setting(String name, @Nullable String value, String origin) {}

    @Override
    public Integer call() throws IOException {
        MountDefaults defaults = new MountDefaults(Host::variable);
        MountSettings settings = configuration.settings(command, defaults);
        String cacheDir = settings.get(MountOption.CACHE_DIR).orElse(CacheDirectory.defaultPath());
        Doctor.Findings found = Doctor.examine(new Doctor.Subject(
                cacheDir,
                MountConfigFile.packPlaces(settings.options()),
                settings.get(MountOption.PACKS),
                settings.get(MountOption.CLUSTER),
                configuration.findSource(sourceArgument),
                settings.problems()));
        Report report = new Report(
                Json.SCHEMA, found.ok(), found.checks(), describe(settings, cacheDir), defaults.files(), found.links());
        if (json) {
            Console.json(report);
        } else {
            print(report);
        }
        return report.ok() ? 0 : ExitStatus.FAILED;
    }

    /** Every option that can have a default, and any other that has been given. */
    private static List<Setting> describe(MountSettings settings, String cacheDir) {
        List<Setting> described = new ArrayList<>();
        for (MountOption<?> option : MountOption.all()) {
            Optional<MountSettings.Setting> given = settings.find(option);
            if (given.isPresent()) {
                described.add(new Setting(
                        option.name(),
                        String.join(" ", given.get().texts()),
                        given.get().origin()));
            } else if (MountDefaults.OPTIONS.contains(option)) {
                String value = option == MountOption.CACHE_DIR ? cacheDir : asTyped(option.parse(List.of()));
                described.add(new Setting(option.name(), value, BUILT_IN));
            }
        }
        return described;
    }

    private static @Nullable String asTyped(Object builtIn) {
        if (builtIn instanceof Duration time) {
            return time.toSeconds() + "s";
        }
        if (builtIn instanceof Enum<?> choice) {
            return Quantities.nameOf(choice);
        }
        if (builtIn instanceof Double number) {
            return BigDecimal.valueOf(number).stripTrailingZeros().toPlainString();
        }
        return builtIn instanceof Optional<?> ? null : builtIn.toString();
    }

    private static void print(Report report) {
        for (Checks.Check check : report.checks()) {
            printRow(check.status(), check.name(), check.finding());
            String fix = check.fix();
            if (fix != null) {
                printRow("", "", fix);
            }
        }
        Console.result("");
        for (Setting setting : report.settings()) {
            printRow(
                    "setting",
                    setting.name(),
                    Objects.requireNonNullElse(setting.value(), "not set") + " (" + setting.origin() + ")");
        }
        Console.result(
                report.defaultsFiles().isEmpty()
                        ? "Defaults are turned off, because BALEFS_DEFAULTS is none."
                        : "Defaults are read from " + String.join(" and then ", report.defaultsFiles()) + ".");
    }

    private static void printRow(String kind, String name, String text) {
        Console.result(String.format(Locale.ROOT, "%-8s %-12s %s", kind, name, text));
    }
}
