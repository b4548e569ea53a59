package io.balefs.cli.mount;

import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Collectors;

/**
 * Divides the words of {@code balefs run} or {@code balefs bench ladder} that are not options into sources and a
 * command. The command normally starts after {@code --}. Three forms with a single source are accepted too: {@code
 * SOURCE COMMAND}, {@code -- SOURCE COMMAND} and {@code SOURCE PROGRAM -- ARGUMENTS}. native/supervisor/arguments.c
 * follows the same rules.
 */
public record RunArguments(List<String> sources, List<String> command) {
    static final String SEPARATOR = "--";

    /**
     * Divides the words.
     *
     * @param words the words that are not options, without the separator
     * @param all every argument, as it was typed
     */
    public static RunArguments split(List<String> words, List<String> all, boolean hasWritableSources) {
        int separator = all.indexOf(SEPARATOR);
        int sources = separator < 0 ? 1 : words.size() - (all.size() - separator - 1);
        if ((sources == 0 && !hasWritableSources) || (sources > 1 && startsCommandEarly(words.get(1)))) {
            sources = 1;
        }
        sources = Math.min(sources, words.size());
        return new RunArguments(words.subList(0, sources), words.subList(sources, words.size()));
    }

    private static boolean startsCommandEarly(String word) {
        return !isDirectory(word) && isProgram(word);
    }

    /** Whether the word that was taken for the program is a directory, and so was meant as a further source. */
    public boolean commandIsADirectory() {
        return !command.isEmpty() && isDirectory(command.get(0)) && !isProgram(command.get(0));
    }

    /** Whether the word that was taken for the first source is a program, so that the source must have been left out. */
    boolean sourceIsAProgram() {
        return !sources.isEmpty() && !LocalPaths.exists(sources.get(0)) && isProgram(sources.get(0));
    }

    /**
     * The command line with the separator put in before the first of the words that is not a directory. Empty if there is
     * a separator already, or no such word.
     */
    static Optional<String> withSeparator(List<String> words, List<String> all) {
        if (all.contains(SEPARATOR)) {
            return Optional.empty();
        }
        int place = -1;
        for (int i = 0; i < words.size(); i++) {
            String word = words.get(i);
            place += 1 + all.subList(place + 1, all.size()).indexOf(word);
            if (isProgram(word) || (i > 0 && !isDirectory(word))) {
                List<String> corrected = new ArrayList<>(all);
                corrected.add(place, SEPARATOR);
                return Optional.of(
                        corrected.stream().map(HumanFormat::shellWord).collect(Collectors.joining(" ", "balefs ", "")));
            }
        }
        return Optional.empty();
    }

    private static boolean isDirectory(String path) {
        return attributesOf(path).isDirectory();
    }

    private static boolean isProgram(String word) {
        List<String> places = word.contains("/")
                ? List.of(word)
                : ByteStrings.split(Objects.requireNonNullElse(Host.variable("PATH"), ""), ':').stream()
                        .map(directory -> LocalPaths.join(directory, word))
                        .toList();
        return places.stream()
                .map(RunArguments::attributesOf)
                .anyMatch(file -> file.isRegular() && (file.mode() & 0111) != 0);
    }

    private static Attributes attributesOf(String path) {
        try {
            return Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0);
        } catch (ErrnoException e) {
            return Attributes.NONE;
        }
    }
}
