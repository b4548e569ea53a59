package io.balefs.measure.bench;

import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.util.Installation;
import io.balefs.util.Subprocess;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Runs balefs itself, as a user would, but without the site's and the user's defaults, which would change a rung. */
final class BalefsCommands {
    private BalefsCommands() {}

    /** Packs a whole source. Without {@code --task}, a launcher's variables would make this one rank's share of it. */
    static void pack(String source, String pack) throws IOException {
        run(List.of("pack", source, "--packs", pack, "--task", "0/1"));
    }

    /** Runs a command to its end. If the command fails, the error holds what it printed. */
    static void run(List<String> arguments) throws IOException {
        List<String> command = new ArrayList<>(List.of(Installation.launcher()));
        command.addAll(arguments);
        Subprocess.Outcome outcome;
        try (Fd nothing = Fd.open("/dev/null", Fd.O_RDONLY)) {
            outcome = Subprocess.run(command, Host.environment(Map.of("BALEFS_DEFAULTS", "none")), nothing);
        }
        if (!outcome.succeeded()) {
            throw new UserError("balefs " + arguments.get(0) + " failed: "
                    + outcome.output().replace("balefs: ", "").replace("\n", "; "));
        }
    }
}
