package io.balefs.mount.client;

import io.balefs.mount.PathArguments;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The ways to read a line of a list, as {@code warm --list} and {@code plan} take it, as a path in a mount. */
final class ListedPaths {
    /** What relative paths start from, as a path below the source. */
    private final String start;

    private final String source;

    /** Null for a dataset that is not mounted. */
    private final @Nullable MountEntry mount;

    /** One way to read a line as a path below the mount's root. The result is null if the line has no such meaning. */
    interface Interpretation {
        @Nullable
        String pathOf(String line);
    }

    /** {@code place} is what relative paths start from. */
    ListedPaths(PathArguments.Mounted place) {
        start = place.relative();
        source = place.mount().source();
        mount = place.mount();
    }

    /** For a dataset that is not mounted. Relative paths start from its source, whose real path is given. */
    ListedPaths(String source) {
        start = "";
        this.source = source;
        mount = null;
    }

    String start() {
        return start;
    }

    /** A line is tried as it stands, then tidied, then as a path from the working directory. */
    List<Interpretation> interpretations() {
        return List.of(
                this::inMount,
                line -> tidied(line).equals(line) ? null : inMount(tidied(line)),
                line -> resolved(tidied(line)));
    }

    /** A line without the padding and quotes that editors and spreadsheets add. A real name may have those too. */
    private static String tidied(String line) {
        String text = line.strip();
        boolean quoted = text.length() > 2 && text.startsWith("\"") && text.endsWith("\"");
        return quoted ? text.substring(1, text.length() - 1).replace("\"\"", "\"") : text;
    }

    /** An absolute path may be under the mount point, or under the source that it stands for. */
    private @Nullable String inMount(String line) {
        if (!line.startsWith("/")) {
            return start + "/" + line;
        }
        if (mount != null && LocalPaths.isWithin(line, mount.mountPoint())) {
            return PathArguments.belowRoot(mount, LocalPaths.relative(line, mount.mountPoint()));
        }
        return LocalPaths.isWithin(line, source) ? LocalPaths.relative(line, source) : null;
    }

    private @Nullable String resolved(String line) {
        try {
            return inMount(LocalPaths.real(line));
        } catch (ErrnoException e) {
            return null;
        }
    }
}
