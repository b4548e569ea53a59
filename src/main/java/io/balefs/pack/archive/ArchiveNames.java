package io.balefs.pack.archive;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What the names of archives and of their parts look like. A <em>counter</em> is the digits or letters that {@code split}
 * and 7-Zip put at the end of a part's name, as in {@code set.tar.gz.aa} and {@code set.7z.001}.
 */
public final class ArchiveNames {
    private static final String EXTENSION =
            "\\.(?i:tar(?:\\.(?:gz|bz2|xz|zstd?|lz4|lzma|lz|z))?|tgz|tbz2?|txz|tzst|tlz|taz|zip|7z)";
    private static final Pattern ENDS_WITH_EXTENSION = Pattern.compile("(?<=[^./])" + EXTENSION + "\\z");
    private static final Pattern EXTENSION_AND_COUNTER = Pattern.compile(
            "(" + EXTENSION + ")[._-]?(?:(?:part|split|chunk)[._-]?)?(?:\\d+|[a-z]{2,})(?:\\.part)?\\z");
    private static final Pattern COUNTER = Pattern.compile("(\\d+|[a-z]+)(\\.part)?\\z");
    private static final Pattern FIRST_COUNTER = Pattern.compile("(aa|(?<!\\d)0*[01])(\\.part)?\\z");
    private static final Pattern ZIP_SEGMENT = Pattern.compile("(?i)\\.z(ip|\\d{2,})\\z");

    private ArchiveNames() {}

    /** Whether a name ends as those of tars, zips and 7z files do. Formats such as .npz and .pt do not count. */
    public static boolean hasExtension(String name) {
        return ENDS_WITH_EXTENSION.matcher(name).find();
    }

    public static String withoutExtension(String name) {
        return ENDS_WITH_EXTENSION.matcher(name).replaceFirst("");
    }

    /** Whether a name is an archive's name with a counter after it. */
    static boolean isPartName(String name) {
        return !hasExtension(name) && EXTENSION_AND_COUNTER.matcher(name).find();
    }

    /** Whether a name ends with a counter that a first part could have. */
    static boolean hasFirstCounter(String name) {
        return FIRST_COUNTER.matcher(name).find();
    }

    /** The name of the archive that a first part belongs to. */
    static String withoutCounter(String name) {
        String whole = isPartName(name)
                ? EXTENSION_AND_COUNTER.matcher(name).replaceFirst("$1")
                : FIRST_COUNTER.matcher(name).replaceFirst("").replaceFirst("[._-]*(part)?[._-]*\\z", "");
        return whole.isEmpty() ? name : whole;
    }

    /** The paths that the part after this one could have, the likeliest first. There are none without a counter. */
    static List<String> successors(String path) {
        Matcher match = COUNTER.matcher(path);
        if (hasExtension(path) || !match.find()) {
            return List.of();
        }
        String counter = match.group(1);
        List<String> counters = new ArrayList<>();
        if (Character.isDigit(counter.charAt(0))) {
            String next = new BigInteger(counter).add(BigInteger.ONE).toString();
            counters.add("0".repeat(Math.max(0, counter.length() - next.length())) + next);
        } else {
            int last = counter.replaceFirst("z+\\z", "").length() - 1;
            if (last < 0) {
                return List.of();
            }
            counters.add(counter.substring(0, last)
                    + (char) (counter.charAt(last) + 1)
                    + "a".repeat(counter.length() - last - 1));
        }
        // GNU split widens a counter before it runs out: yz is followed by zaaa, and 89 by 9000.
        if (counter.matches("[a-z]*yz+|9*89+")) {
            counters.add(counters.get(0) + (counter.endsWith("z") ? "aa" : "00"));
        }
        return counters.stream()
                .map(next -> path.substring(0, match.start(1)) + next + path.substring(match.end(1)))
                .toList();
    }

    /** Whether a file is named as one of a split zip's segments are: set.z01, set.z02 and, last, set.zip. */
    static boolean isZipSegment(String path) {
        return ZIP_SEGMENT.matcher(path).find();
    }

    /** The path of another segment of the same split zip. They count from 1, and 0 stands for the last. */
    static String zipSegment(String path, int number) {
        int dot = path.lastIndexOf('.');
        String last = path.charAt(dot + 1) == 'Z' ? "IP" : "ip";
        return path.substring(0, dot + 2) + (number == 0 ? last : String.format(Locale.ROOT, "%02d", number));
    }
}
