package io.balefs.cli.pack;

import io.balefs.sys.LocalPaths;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Expands numeric ranges in archive names, as WebDataset and shells write them: shard-{000..127}.tar. */
final class BraceExpansion {
    private static final Pattern RANGE = Pattern.compile("\\{(\\d{1,9})\\.\\.(\\d{1,9})}");
    private static final int MAX_NAMES = 200_000;

    private BraceExpansion() {}

    /**
     * The names that a pattern stands for. If a file exists whose name is the pattern itself, that name is taken as it
     * is.
     */
    static List<String> expand(String pattern) throws UserError {
        Matcher range = RANGE.matcher(pattern);
        if (!range.find() || LocalPaths.exists(pattern)) {
            return List.of(pattern);
        }
        int first = Integer.parseInt(range.group(1));
        int last = Integer.parseInt(range.group(2));
        List<String> rest = expand(pattern.substring(range.end()));
        if ((Math.abs(last - first) + 1L) * rest.size() > MAX_NAMES) {
            throw new UserError(
                    pattern + " stands for more than the limit of " + HumanFormat.count(MAX_NAMES) + " archives");
        }
        List<String> names = new ArrayList<>();
        for (int number = Math.min(first, last); number <= Math.max(first, last); number++) {
            String start = pattern.substring(0, range.start())
                    + String.format(
                            Locale.ROOT,
                            "%0"
                                    + Math.min(
                                            range.group(1).length(),
                                            range.group(2).length()) + "d",
                            number);
            rest.forEach(end -> names.add(start + end));
        }
        return names;
    }
}
