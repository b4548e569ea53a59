package io.balefs.cli.mount;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.balefs.cli.common.Console;
import io.balefs.cli.common.OptionFile;
import io.balefs.mount.MountOption;
import io.balefs.mount.PathArguments;
import io.balefs.pack.PackPlaces;
import io.balefs.sys.Host;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParseResult;

/**
 * The option {@code --config}: a TOML file with {@code source}, {@code mountpoint}, and mount options by their names.
 * This is also where a command's mount options are put together: the {@link MountDefaults}, then this file, then the
 * command line.
 */
public final class MountConfigFile {
    private static final List<String> PATH_KEYS = List.of("source", "mountpoint");

    @Option(
            names = "--config",
            paramLabel = "FILE",
            order = MountFlags.AFTER_MOUNT_OPTIONS,
            description = "A TOML file with source, mountpoint and any mount option. The command line wins.")
    @Nullable
    String file;

    private @Nullable String source;
    private @Nullable String mountPoint;

    /**
     * Returns the mount options of the defaults, the file and the command line together, and warns of defaults that
     * cannot be used.
     */
    public Map<String, List<String>> read(CommandSpec command) throws IOException {
        MountSettings settings = settings(command, new MountDefaults(Host::variable));
        settings.problems().forEach(problem -> Console.error("warning: " + problem));
        return settings.options();
    }

    MountSettings settings(CommandSpec command, MountDefaults defaults) throws IOException {
        ParseResult parsed = command.commandLine().getParseResult();
        Map<String, List<String>> inFile = Map.of();
        if (file != null) {
            ObjectNode table = OptionFile.read(file);
            source = path(table, "source");
            mountPoint = path(table, "mountpoint");
            inFile = MountFlags.inTable(file, table, PATH_KEYS, parsed::hasMatchedOption);
        }
        Map<String, List<String>> flags = MountFlags.given(parsed);
        Map<String, List<String>> asked = new HashMap<>(inFile);
        asked.putAll(flags);
        if (parsed.hasMatchedOption("--writable-source")) {
            asked.put(MountOption.WRITABLE.name(), List.of("true"));
        }

        MountSettings settings = defaults.read();
        MountSettings.ruledOutBy(asked).forEach(settings::remove);
        if (parsed.hasMatchedOption("--follow-links")) {
            settings.remove(MountOption.TRANSPORT.name()); // only the kernel transport mounts where the links lead
        }
        settings.add(String.valueOf(file), inFile);
        settings.add("command line", flags);
        return settings;
    }

    private @Nullable String path(ObjectNode table, String key) throws UserError {
        if (table.has(key) && !table.get(key).isTextual()) {
            throw new UserError(file + ": " + key + " must be a path in quotes");
        }
        return table.path(key).textValue();
    }

    /** The SOURCE argument, or else the source in the file that has been read. */
    public String source(@Nullable String argument, CommandSpec command) {
        String chosen = findSource(argument);
        if (chosen == null) {
            throw new ParameterException(
                    command.commandLine(),
                    file == null
                            ? "Missing required parameter: 'SOURCE'"
                            : file + " has no source, and no SOURCE was given");
        }
        return chosen;
    }

    @Nullable
    String findSource(@Nullable String argument) {
        return argument != null ? argument : source;
    }

    /** Where packs are looked for and written under the options that {@link #read} has returned. */
    public static PackPlaces packPlaces(Map<String, List<String>> options) throws UserError {
        Optional<String> store =
                MountOption.PACK_DIR.parse(options.getOrDefault(MountOption.PACK_DIR.name(), List.of()));
        return store.isEmpty()
                ? PackPlaces.BESIDE_ONLY
                : new PackPlaces(Optional.of(PathArguments.resolve("pack store", store.get())));
    }

    /** The MOUNTPOINT argument, or else the mount point in the file that has been read, or else the source. */
    String mountPoint(@Nullable String argument, String sourcePath) {
        return argument != null ? argument : Objects.requireNonNullElse(mountPoint, sourcePath);
    }
}
