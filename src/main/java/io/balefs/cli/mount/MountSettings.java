package io.balefs.cli.mount;

import static io.balefs.mount.MountOption.ALLOW_OTHER;
import static io.balefs.mount.MountOption.AUTO_PACK;
import static io.balefs.mount.MountOption.NO_PACKS;
import static io.balefs.mount.MountOption.TRANSPORT;
import static io.balefs.mount.MountOption.WRITABLE;

import io.balefs.mount.MountOption;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** The mount options that are in force, each with where it came from. Each layer that is added wins over those before. */
final class MountSettings {
    /** For a switch, the option that it cannot go with. */
    private static final Map<MountOption<Boolean>, MountOption<?>> RULED_OUT =
            Map.of(NO_PACKS, AUTO_PACK, WRITABLE, TRANSPORT, ALLOW_OTHER, TRANSPORT);

    private final Map<String, Setting> settings = new HashMap<>();
    private final List<String> problems = new ArrayList<>();

    /** The texts of an option. The origin is the path of a file, the name of a variable, or "command line". */
    record Setting(List<String> texts, String origin) {}

    /** The names of the options that these options cannot go with, and that must therefore not be inherited. */
    static List<String> ruledOutBy(Map<String, List<String>> options) {
        return RULED_OUT.entrySet().stream()
                .filter(rule ->
                        rule.getKey().parse(options.getOrDefault(rule.getKey().name(), List.of())))
                .map(rule -> rule.getValue().name())
                .toList();
    }

    void add(String origin, Map<String, List<String>> options) {
        options.forEach((name, texts) -> settings.put(name, new Setting(texts, origin)));
    }

    void remove(String name) {
        settings.remove(name);
    }

    /** Notes, in whole sentences, why a default is not used. */
    void addProblem(String problem) {
        problems.add(problem);
    }

    List<String> problems() {
        return List.copyOf(problems);
    }

    Optional<Setting> find(MountOption<?> option) {
        return Optional.ofNullable(settings.get(option.name()));
    }

    <T> T get(MountOption<T> option) {
        return option.parse(find(option).map(Setting::texts).orElse(List.of()));
    }

    /** The texts by the options' names, as a {@code MountSpec} takes them. */
    Map<String, List<String>> options() {
        Map<String, List<String>> options = new HashMap<>();
        settings.forEach((name, setting) -> options.put(name, setting.texts()));
        return options;
    }
}
