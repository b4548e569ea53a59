package io.balefs.measure.bench;

import io.balefs.util.Installation;
import io.balefs.util.Subprocess;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Runs balefs itself, as a user would. */
final class BalefsCommands {
    private BalefsCommands() {}

    /** Runs a command to its end. If the command fails, the error holds what it printed. */
    static void run(List<String> arguments) throws IOException {
        List<String> command = new ArrayList<>(List.of(Installation.launcher()));
        command.addAll(arguments);
        Subprocess.Outcome outcome = Subprocess.run(command);
        if (!outcome.succeeded()) {
            throw new UserError("balefs " + arguments.get(0) + " failed: "
                    + outcome.output().replace("balefs: ", "").replace("\n", "; "));
        }
    }
}
