package io.balefs.cli.mount;

import static io.balefs.mount.MountOption.AUTO_PACK;
import static io.balefs.mount.MountOption.CACHE_DIR;
import static io.balefs.mount.MountOption.CACHE_SIZE;
import static io.balefs.mount.MountOption.CHECK_RATE;
import static io.balefs.mount.MountOption.FETCH_AHEAD;
import static io.balefs.mount.MountOption.FRESHNESS;
import static io.balefs.mount.MountOption.PACK_DIR;
import static io.balefs.mount.MountOption.TRANSPORT;
import static io.balefs.mount.MountOption.TTL;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.balefs.cli.common.OptionFile;
import io.balefs.mount.MountOption;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Reads the defaults of mount options: the site's file, then the user's file, then two variables. docs/defaults.md
 * describes them.
 *
 * <p>A mistake in a file never fails a command, because one typing error of an administrator would end every job that
 * starts on the cluster. A key or a file that cannot be used is passed over, and reported as a problem.
 */
final class MountDefaults {
    /** The options that describe a node or a user. The others describe one dataset or one mount. */
    static final List<MountOption<?>> OPTIONS = List.of(
            CACHE_DIR,
            CACHE_SIZE,
            PACK_DIR,
            AUTO_PACK,
            FRESHNESS,
            TTL,
            CHECK_RATE,
            FETCH_AHEAD,
            MountOption.SOURCE_BANDWIDTH,
            MountOption.CLUSTER,
            MountOption.CLUSTER_ADDRESS,
            TRANSPORT);

    /** Names the site's file, or with the value "none" turns all defaults off. */
    private static final String CHOICE_VARIABLE = "BALEFS_DEFAULTS";

    private static final String SITE_FILE = "/etc/balefs/defaults.toml";
    private static final Map<String, MountOption<?>> VARIABLES =
            Map.of("BALEFS_CACHE_DIR", CACHE_DIR, "BALEFS_PACK_DIR", PACK_DIR);

    private final Function<String, @Nullable String> environment;

    /** Takes the environment's variables from a function, which gives null for one that is unset or empty. */
    MountDefaults(Function<String, @Nullable String> environment) {
        this.environment = environment;
    }

    /** The files that are read if they exist, the weakest first. There are none if defaults are turned off. */
    List<String> files() {
        List<String> files = new ArrayList<>();
        if (!isTurnedOff()) {
            files.add(Objects.requireNonNullElse(environment.apply(CHOICE_VARIABLE), SITE_FILE));
            String xdg = environment.apply("XDG_CONFIG_HOME");
            String home = variable("HOME");
            if (xdg != null && xdg.startsWith("/")) {
                files.add(LocalPaths.join(xdg, "balefs/defaults.toml"));
            } else if (home != null && home.startsWith("/")) {
                files.add(LocalPaths.join(home, ".config/balefs/defaults.toml"));
            }
        }
        return files;
    }

    private boolean isTurnedOff() {
        return "none".equals(environment.apply(CHOICE_VARIABLE));
    }

    MountSettings read() {
        MountSettings settings = new MountSettings();
        for (String file : files()) {
            // A file that was named is expected, so failing to read it is worth a warning.
            if (LocalPaths.exists(file) || file.equals(environment.apply(CHOICE_VARIABLE))) {
                readFile(file, settings);
            }
        }
        VARIABLES.forEach((name, option) -> {
            String path = isTurnedOff() ? null : environment.apply(name);
            if (path != null) {
                settings.add(name, Map.of(option.name(), List.of(withHome(path))));
            }
        });
        return settings;
    }

    /** Quotes, a Dockerfile and a unit file all leave a tilde as it is, and nobody means a directory of that name. */
    private String withHome(String path) {
        String home = variable("HOME");
        return home != null && LocalPaths.isWithin(path, "~") ? home + path.substring(1) : path;
    }

    private void readFile(String file, MountSettings settings) {
        ObjectNode table;
        try {
            table = OptionFile.read(file);
        } catch (IOException e) {
            settings.addProblem(sentence(e) + " The file is ignored.");
            return;
        }
        for (Map.Entry<String, JsonNode> entry : table.properties()) {
            try {
                settings.add(
                        file, readKey(file, entry.getKey(), table.objectNode().set(entry.getKey(), entry.getValue())));
            } catch (UserError e) {
                settings.addProblem(sentence(e) + " The key is ignored.");
            }
        }
    }

    /** Reads a table that has just this key. */
    private Map<String, List<String>> readKey(String file, String key, JsonNode table) throws UserError {
        String name = key.replace('_', '-');
        JsonNode value = table.get(key);
        MountOption<?> option = OPTIONS.stream()
                .filter(candidate -> candidate.name().equals(name))
                .findFirst()
                .orElseThrow(() -> new UserError(file + ": " + whyRefused(key, value)));
        if (option.form() != MountOption.Form.PATH
                || (option == MountOption.CLUSTER && value.asText().equalsIgnoreCase(MountOption.OFF))) {
            return MountFlags.inTable(file, table, List.of(), flag -> false);
        }
        if (!value.isTextual()) {
            throw new UserError(file + ": " + key + " must be a path in quotes");
        }
        try {
            return Map.of(name, List.of(PathTemplate.expand(value.textValue(), this::variable)));
        } catch (IllegalArgumentException e) {
            throw new UserError(file + ": " + key + ": " + e.getMessage());
        }
    }

    private static String whyRefused(String key, JsonNode value) {
        String name = key.replace('_', '-');
        if (value.isObject()) {
            return "defaults have no sections; remove the line [" + key + "]";
        }
        if (Stream.concat(MountOption.all().stream().map(MountOption::name), Stream.of("source", "mountpoint"))
                .anyMatch(name::equals)) {
            return key
                    + " belongs to one mount, so it cannot be a default; give it on the command line or with --config"
                    + (name.equals(MountOption.PACKS.name()) ? ", or set pack-dir for a store of many packs" : "");
        }
        return "unknown key '" + key + "'. Did you mean '"
                + OptionFile.nearest(
                        name, OPTIONS.stream().map(MountOption::name).toList()) + "'?";
    }

    /** A service, a cron job or a container may lack USER and HOME, and shells do not export UID. */
    private @Nullable String variable(String name) {
        String uid = Integer.toUnsignedString(Host.uid());
        String value = environment.apply(name);
        return value != null
                ? value
                : switch (name) {
                    case "UID" -> uid;
                    case "USER" -> Objects.requireNonNullElse(fromAccount("user.name"), uid);
                    case "HOME" -> fromAccount("user.home");
                    default -> null;
                };
    }

    /** The JVM gives "?" for a user who has no account. */
    private static @Nullable String fromAccount(String property) {
        String value = System.getProperty(property, "?");
        return value.equals("?") ? null : value;
    }

    private static String sentence(IOException problem) {
        String message = String.valueOf(problem.getMessage());
        return message.endsWith(".") || message.endsWith("?") ? message : message + ".";
    }
}
