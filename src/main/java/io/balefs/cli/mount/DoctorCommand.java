package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.doctor.Doctor;
import java.io.IOException;
import java.util.Locale;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Check whether balefs can work here, and say how to fix what cannot.")
public final class DoctorCommand implements Callable<Integer> {
    @Parameters(arity = "0..1", paramLabel = "SOURCE", description = "A dataset to check too.")
    @Nullable
    String sourceArgument;

    @Option(
            names = "--cache-dir",
            paramLabel = "DIR",
            description = "The cache directory to check (default: the one that mount would use).")
    @Nullable
    String cacheDir;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Override
    public Integer call() throws IOException {
        Doctor.Report report = Doctor.examine(cacheDir, sourceArgument);
        if (json) {
            Console.json(report);
        } else {
            report.checks().forEach(DoctorCommand::print);
        }
        return report.ok() ? 0 : ExitStatus.FAILED;
    }

    private static void print(Doctor.Check check) {
        Console.result(String.format(Locale.ROOT, "%-8s %-12s %s", check.status(), check.name(), check.finding()));
        String fix = check.fix();
        if (fix != null) {
            Console.result(" ".repeat(22) + fix);
        }
    }
}
