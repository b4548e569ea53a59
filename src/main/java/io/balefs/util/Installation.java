package io.balefs.util;

import static java.util.Objects.requireNonNull;

import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;

/** Where the installed parts of balefs are. The launcher, bin/balefs, passes their paths in environment variables. */
public final class Installation {
    private Installation() {}

    public static String launcher() {
        return requireNonNull(Host.variable("BALEFS_LAUNCHER"));
    }

    public static String version() {
        return String.valueOf(Installation.class.getPackage().getImplementationVersion());
    }

    /** A program that is built from native/. */
    public static String program(String name) {
        return LocalPaths.join(requireNonNull(Host.variable("BALEFS_LIB")), name);
    }

    /** The library that answers {@code isatty} without a request to the daemon. */
    public static String isattyLibrary() {
        return program("libbalefs-isatty.so");
    }

    /** Starts native/helper in one of its modes. Throws if the system allows no further process or thread. */
    public static Subprocess startHelper(String mode, Fd input, Fd output) throws IOException {
        if (Host.variable("BALEFS_LIB") == null) {
            throw new UserError("this process was not started by bin/balefs");
        }
        try (Fd nothing = Fd.open("/dev/null", Fd.O_WRONLY)) {
            return new Subprocess(List.of(program("balefs-helper"), mode), List.of(), input, output, nothing);
        } catch (UncheckedIOException e) {
            throw e.getCause();
        }
    }
}
