package io.balefs.cli.measure;

import io.balefs.sys.Host;
import io.balefs.util.UserError;
import picocli.CommandLine.Option;

/** The {@code --drop-caches} option, of the benchmarks that depend on cached names. */
final class DropCachesOption {
    @Option(
            names = "--drop-caches",
            description =
                    "Before each cold trial, drop the node's cached names too, or its Lustre locks. Needs root, and slows the node's other jobs.")
    boolean given;

    /** Returns whether the option is given. Fails at once if it is given by a user who cannot use it. */
    boolean check() throws UserError {
        if (given && Host.uid() != 0) {
            throw new UserError("--drop-caches needs root; without it, only the files' pages are dropped");
        }
        return given;
    }
}
