package io.balefs.util;

import static java.util.Objects.requireNonNull;

import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;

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
}
