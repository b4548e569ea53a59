package io.balefs.cli.mount;

import java.util.function.Function;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Expands a path in a file of defaults, where one line has to serve every user and every job. */
final class PathTemplate {
    /** A leading ~, $$, $NAME, ${NAME} or ${NAME:-TEXT}. */
    private static final Pattern REFERENCE =
            Pattern.compile("^~(?=/|$)|\\$(?:\\$|([A-Za-z_]\\w*)|\\{([A-Za-z_]\\w*)(?::-([^{}$]*))?})");

    private PathTemplate() {}

    /**
     * The absolute path that a template stands for. A variable's value is not expanded again.
     *
     * @param variables gives null for a variable that is unset or empty
     * @throws IllegalArgumentException with the reason and the remedy
     */
    static String expand(String template, Function<String, @Nullable String> variables) {
        if (REFERENCE.matcher(template).replaceAll("").contains("$")) {
            throw new IllegalArgumentException("'" + template
                    + "' has a $ that is none of $NAME, ${NAME} and ${NAME:-TEXT}; write $$ for a dollar sign");
        }
        String path = REFERENCE
                .matcher(template)
                .replaceAll(reference -> Matcher.quoteReplacement(valueOf(reference, variables)));
        if (!path.startsWith("/")) {
            throw new IllegalArgumentException("'" + path + "' is not an absolute path; start it with / or ~/");
        }
        return path;
    }

    private static String valueOf(MatchResult reference, Function<String, @Nullable String> variables) {
        if (reference.group().equals("$$")) {
            return "$";
        }
        String name = reference.group().equals("~")
                ? "HOME"
                : reference.group(1) != null ? reference.group(1) : reference.group(2);
        String value = variables.apply(name);
        if (value == null && reference.group(3) == null) {
            throw new IllegalArgumentException(
                    "$" + name + " is not set here; write ${" + name + ":-TEXT} to say what stands in for it");
        }
        return value != null ? value : reference.group(3);
    }
}
