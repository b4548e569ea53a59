package io.balefs.cli.mount;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.balefs.cli.common.OptionFile;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;

/** A mount's configuration file: the mount options by their own names, and {@code source} and {@code mountpoint}. */
public final class MountConfigFile {
    private static final List<String> PLACES = List.of("source", "mountpoint");

    @Option(
            names = "--config",
            paramLabel = "FILE",
            description = "A TOML file with source, mountpoint and any mount option. The command line wins.")
    @Nullable
    String file;

    @Nullable
    String mountPoint;

    private @Nullable String source;

    public void apply(MountOptions options, CommandSpec spec) throws IOException {
        if (file != null) {
            ObjectNode table = OptionFile.read(file);
            source = path(table, "source");
            mountPoint = path(table, "mountpoint");
            OptionFile.apply(file, table, options, PLACES, spec.commandLine().getParseResult()::hasMatchedOption);
        }
    }

    private @Nullable String path(ObjectNode table, String key) throws UserError {
        if (table.has(key) && !table.get(key).isTextual()) {
            throw new UserError(file + ": " + key + " must be a path in quotes");
        }
        return table.path(key).textValue();
    }

    public String source(@Nullable String argument, CommandSpec spec) {
        String chosen = argument != null ? argument : source;
        if (chosen == null) {
            throw new ParameterException(
                    spec.commandLine(),
                    file == null
                            ? "Missing required parameter: 'SOURCE'"
                            : file + " has no source, and no SOURCE was given");
        }
        return chosen;
    }
}
