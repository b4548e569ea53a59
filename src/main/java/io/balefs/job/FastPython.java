package io.balefs.job;

import io.balefs.mount.supervisor.SupervisorSocket;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Installation;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** {@code balefs run --fast-python}, which preloads the library of native/isatty.c into the job. */
public final class FastPython {
    private static final String VARIABLE = "LD_PRELOAD";

    private FastPython() {}

    /** Has the runner preload the library into the job, whether the job then runs on a mount or on the raw path. */
    public static void enable() throws IOException {
        String library = Installation.isattyLibrary();
        if (!LocalPaths.exists(library)) {
            throw new UserError("--fast-python needs " + library + ", which is missing; install balefs again");
        }
        SupervisorSocket.RUNNER.send(
                'V', List.of(VARIABLE + "=" + preloadAlso(Host.variable(VARIABLE), library)), null);
    }

    /** The library goes last, so that another library's own isatty still takes precedence. */
    static String preloadAlso(@Nullable String preloaded, String library) throws UserError {
        // ld.so splits the variable at spaces and colons, and expands words such as $LIB. It has no way to escape them.
        if (library.chars().anyMatch(character -> " :$".indexOf(character) >= 0)) {
            throw new UserError("--fast-python cannot preload " + library + ", because " + VARIABLE
                    + " allows no space, colon or dollar sign in a path; install balefs under another path");
        }
        return preloaded == null ? library : preloaded + ":" + library;
    }
}
