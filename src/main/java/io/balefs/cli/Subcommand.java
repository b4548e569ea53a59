package io.balefs.cli;

import io.balefs.cli.measure.AbCommand;
import io.balefs.cli.measure.BenchCommand;
import io.balefs.cli.measure.DemoCommand;
import io.balefs.cli.measure.DiagnoseCommand;
import io.balefs.cli.measure.SizeCommand;
import io.balefs.cli.mount.AutoPackCommand;
import io.balefs.cli.mount.CacheCommand;
import io.balefs.cli.mount.ClusterCommand;
import io.balefs.cli.mount.DoctorCommand;
import io.balefs.cli.mount.MountCommand;
import io.balefs.cli.mount.PlanCommand;
import io.balefs.cli.mount.RefreshCommand;
import io.balefs.cli.mount.RestartCommand;
import io.balefs.cli.mount.ResumeCommand;
import io.balefs.cli.mount.RunCommand;
import io.balefs.cli.mount.StatusCommand;
import io.balefs.cli.mount.UnmountCommand;
import io.balefs.cli.mount.WarmCommand;
import io.balefs.cli.pack.PackCommand;
import io.balefs.cli.pack.UnpackCommand;
import io.balefs.cli.pack.VerifyCommand;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import picocli.CommandLine;

/** The commands of {@code balefs}, in the order of the help. A constant's name in lower case is what users type. */
enum Subcommand {
    MOUNT,
    UNMOUNT,
    RESTART,
    RUN,
    STATUS,
    REFRESH,
    WARM,
    CACHE,
    CLUSTER,
    PLAN,
    DOCTOR,
    PACK,
    VERIFY,
    UNPACK,
    BENCH,
    DIAGNOSE,
    AB,
    SIZE,
    DEMO,
    COMPLETION,
    /** Only a daemon runs this command. */
    AUTO_PACK,
    /** Only the supervisor runs this command. */
    RESUME;

    /** The commands that users are told of. */
    static List<Subcommand> offered() {
        return Arrays.stream(values())
                .filter(command -> command != AUTO_PACK && command != RESUME)
                .toList();
    }

    /** A switch is used, and not a supplier in each constant, so that only the class of the chosen command is loaded. */
    Object create(Supplier<CommandLine> allCommands) {
        return switch (this) {
            case MOUNT -> new MountCommand();
            case UNMOUNT -> new UnmountCommand();
            case RESTART -> new RestartCommand();
            case RUN -> new RunCommand();
            case STATUS -> new StatusCommand();
            case REFRESH -> new RefreshCommand();
            case WARM -> new WarmCommand();
            case CACHE -> new CacheCommand();
            case CLUSTER -> new ClusterCommand();
            case PLAN -> new PlanCommand();
            case DOCTOR -> new DoctorCommand();
            case PACK -> new PackCommand();
            case VERIFY -> new VerifyCommand();
            case UNPACK -> new UnpackCommand();
            case BENCH -> new BenchCommand();
            case DIAGNOSE -> new DiagnoseCommand();
            case AB -> new AbCommand();
            case SIZE -> new SizeCommand();
            case DEMO -> new DemoCommand();
            case COMPLETION -> new CompletionCommand(allCommands);
            case AUTO_PACK -> new AutoPackCommand();
            case RESUME -> new ResumeCommand();
        };
    }
}
