package io.balefs.measure.bench;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;

/**
 * The mount options that the user gave to the ladder.
 *
 * @param given the texts of each option, by its flag without the dashes
 */
public record MountChoices(SortedMap<String, List<String>> given) {
    public static final MountChoices NONE = new MountChoices(new TreeMap<>());

    /** The options that say where things are. A rung's mounts have places of their own, so that they start cold. */
    static final Set<String> PLACES = Set.of("packs", "pack-dir", "cache-dir", "cluster");

    Optional<String> get(String option) {
        return given.getOrDefault(option, List.of()).stream().findFirst();
    }

    /** A copy in which an option has these texts. With no text, the option is a switch. */
    MountChoices with(String option, String... texts) {
        SortedMap<String, List<String>> changed = new TreeMap<>(given);
        changed.put(option, List.of(texts));
        return new MountChoices(changed);
    }

    MountChoices without(Collection<String> options) {
        SortedMap<String, List<String>> changed = new TreeMap<>(given);
        changed.keySet().removeAll(options);
        return new MountChoices(changed);
    }

    /** The options as words of a command line. */
    List<String> flags() {
        List<String> words = new ArrayList<>();
        given.forEach((option, texts) -> {
            if (texts.isEmpty()) {
                words.add("--" + option);
            }
            texts.forEach(text -> words.addAll(List.of("--" + option, text)));
        });
        return words;
    }
}
