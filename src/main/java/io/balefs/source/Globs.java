package io.balefs.source;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.Name;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;

/**
 * Patterns for paths in a source. A pattern with a slash is matched against the path below the root; one without,
 * against names at any depth. Everything below a match counts as matched. An instance is immutable.
 */
public final class Globs {
    /** The patterns without a slash. */
    private final List<Pattern> names = new ArrayList<>();

    /** The patterns with a slash. */
    private final List<Pattern> paths = new ArrayList<>();

    /** The same as {@link #paths} without their last names, which match the directories that hold the matches. */
    private final List<Pattern> parents = new ArrayList<>();

    /** Throws IllegalArgumentException, with the reason, for a pattern that is not valid. */
    public Globs(List<String> globs) {
        for (String glob : globs) {
            List<String> parts = new ArrayList<>(ByteStrings.split(glob, '/'));
            boolean anchored = parts.size() > 1 || glob.startsWith("/");
            parts.removeIf("."::equals);
            if (parts.isEmpty() || parts.contains("..")) {
                throw new IllegalArgumentException("'" + glob + "' does not name anything inside the source");
            }
            if (anchored) {
                paths.add(compile(parts, glob));
                // With "**" above it, a match could be anywhere, and no directory could be cached.
                List<String> above = parts.subList(0, parts.size() - 1);
                if (!above.equals(List.of("**"))) {
                    parents.add(compile(above, glob));
                }
            } else {
                names.add(compile(parts, glob));
            }
        }
    }

    public boolean matches(SourcePath directory, Name name) {
        return (!names.isEmpty() && anyMatches(names, "/" + name))
                || (!paths.isEmpty() && anyMatches(paths, "/" + directory.child(name)));
    }

    /** Whether a pattern names entries of this directory in particular, so that its listing must be current. */
    public boolean matchesEntriesOf(SourcePath directory) {
        return !parents.isEmpty() && anyMatches(parents, directory.isRoot() ? "" : "/" + directory);
    }

    private static boolean anyMatches(List<Pattern> patterns, String text) {
        return patterns.stream().anyMatch(pattern -> pattern.matcher(text).matches());
    }

    private static Pattern compile(List<String> parts, String glob) {
        StringBuilder regex = new StringBuilder();
        for (String part : parts) {
            regex.append(part.equals("**") ? "(?:/[^/]+)*" : "/" + translate(part));
        }
        try {
            return Pattern.compile(regex.toString());
        } catch (PatternSyntaxException e) {
            throw new IllegalArgumentException("'" + glob + "' has an unclosed or invalid [ ] or { }", e);
        }
    }

    /** Turns one name of a glob into a regular expression. */
    private static String translate(String part) {
        StringBuilder regex = new StringBuilder();
        int[] points = part.codePoints().toArray();
        boolean inClass = false;
        int openBraces = 0;
        for (int i = 0; i < points.length; i++) {
            int point = points[i];
            if (point == '\\' && i + 1 < points.length) {
                regex.append(literal(points[++i]));
            } else if (inClass) {
                inClass = point != ']';
                boolean negates = points[i - 1] == '[' && (point == '!' || point == '^');
                regex.append(
                        negates ? "^/" : point == '-' || point == ']' ? Character.toString(point) : literal(point));
            } else {
                inClass = point == '[';
                regex.append(
                        switch (point) {
                            case '*' -> "[^/]*";
                            case '?' -> "[^/]";
                            case '[' -> "[";
                            case '{' -> "(?:";
                            case ',' -> openBraces > 0 ? "|" : ",";
                            case '}' -> ")";
                            default -> literal(point);
                        });
                openBraces += point == '{' ? 1 : point == '}' ? -1 : 0;
            }
        }
        return regex.toString();
    }

    private static String literal(int point) {
        return "\\x{" + Integer.toHexString(point) + "}";
    }
}
