package io.balefs.cli.mount;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.balefs.cli.common.OptionFile;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParseResult;

/** The option {@code --config}: a TOML file with {@code source}, {@code mountpoint}, and mount options by their names. */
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

    /** Reads the file if there is one, and returns the mount options of the file and the command line together. */
    public Map<String, List<String>> read(CommandSpec command) throws IOException {
        ParseResult parsed = command.commandLine().getParseResult();
        Map<String, List<String>> options = new HashMap<>();
        if (file != null) {
            ObjectNode table = OptionFile.read(file);
            source = path(table, "source");
            mountPoint = path(table, "mountpoint");
            options.putAll(MountFlags.inTable(file, table, PATH_KEYS, parsed::hasMatchedOption));
        }
        options.putAll(MountFlags.given(parsed));
        return options;
    }

    private @Nullable String path(ObjectNode table, String key) throws UserError {
        if (table.has(key) && !table.get(key).isTextual()) {
            throw new UserError(file + ": " + key + " must be a path in quotes");
        }
        return table.path(key).textValue();
    }

    /** The SOURCE argument, or else the source in the file that has been read. */
    public String source(@Nullable String argument, CommandSpec command) {
        String chosen = argument != null ? argument : source;
        if (chosen == null) {
            throw new ParameterException(
                    command.commandLine(),
                    file == null
                            ? "Missing required parameter: 'SOURCE'"
                            : file + " has no source, and no SOURCE was given");
        }
        return chosen;
    }

    /** The MOUNTPOINT argument, or else the mount point in the file that has been read, or else the source. */
    String mountPoint(@Nullable String argument, String sourcePath) {
        return argument != null ? argument : Objects.requireNonNullElse(mountPoint, sourcePath);
    }
}
