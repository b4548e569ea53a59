package io.balefs.cli.common;

/** The exit statuses other than 0 that every command shares. */
public final class ExitStatus {
    public static final int FAILED = 1;
    public static final int WRONG_USAGE = 2;

    private ExitStatus() {}
}
