package io.balefs.cli.mount;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.cli.common.OptionFile;
import io.balefs.cli.common.OptionValues;
import io.balefs.mount.MountOption;
import io.balefs.sys.ByteStrings;
import io.balefs.util.UserError;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.ParseResult;

/** Makes a flag of every {@link MountOption}, and collects the texts that were given for those flags. */
public final class MountFlags {
    /** The {@code order} of a command's own options, which the help lists after the mount options. */
    static final int AFTER_MOUNT_OPTIONS = 1000;

    private MountFlags() {}

    /** The flags, as a picocli mixin. */
    public static CommandSpec create() {
        return create(MountOption.all());
    }

    /** The flags of some options, for a command to which the others do not apply. */
    public static CommandSpec create(List<MountOption<?>> options) {
        CommandSpec flags = CommandSpec.create();
        for (MountOption<?> option : options) {
            OptionSpec.Builder flag = OptionSpec.builder("--" + option.name()).description(option.description());
            ITypeConverter<String> validator = text -> OptionValues.parse(text, typed -> {
                option.parse(List.of(typed));
                return typed;
            });
            switch (option.form()) {
                case SWITCH -> flag.type(boolean.class);
                case VALUE, PATH ->
                    flag.type(String.class).paramLabel(option.label()).converters(validator);
                case REPEATABLE ->
                    flag.type(List.class)
                            .auxiliaryTypes(String.class)
                            .paramLabel(option.label())
                            .converters(validator);
            }
            if (option.label().contains("|")) {
                flag.completionCandidates(ByteStrings.split(option.label(), '|'));
            }
            flags.addOption(flag.build());
        }
        return flags;
    }

    /** The texts of the mount options that a parser has matched, by the options' names. */
    public static Map<String, List<String>> given(ParseResult parsed) {
        Map<String, List<String>> texts = new HashMap<>();
        for (MountOption<?> option : MountOption.all()) {
            OptionSpec flag = parsed.matchedOption("--" + option.name());
            if (flag != null) {
                Object value = flag.getValue();
                List<?> values = value instanceof List<?> list ? list : List.of(value);
                texts.put(option.name(), values.stream().map(String::valueOf).toList());
            }
        }
        return texts;
    }

    /**
     * The texts of the mount options in a TOML table, by the options' names.
     *
     * @param otherKeys the keys of the table that are not mount options
     * @param overridden says of a flag whether its key in the table is to be passed over
     */
    static Map<String, List<String>> inTable(
            String fileName, JsonNode table, List<String> otherKeys, Predicate<String> overridden) throws UserError {
        return given(OptionFile.apply(fileName, table, create(), otherKeys, overridden));
    }
}
