package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cluster.ClusterReport;
import io.balefs.cluster.MemberStatus;
import io.balefs.mount.MountOption;
import io.balefs.mount.PathArguments;
import io.balefs.sys.Host;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(name = "status", description = "Show each group's members, and where their data has come from.")
final class ClusterStatusCommand implements Callable<Integer> {
    private static final String ROW = "  %-20s  %-21s  %11s  %10s  %10s  %8s";

    @Parameters(
            arity = "0..1",
            paramLabel = "DIR",
            description = "The directory that the mounts name with --cluster (default: that of the defaults).")
    @Nullable
    String directory;

    @Spec
    CommandSpec command;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Override
    public Integer call() throws IOException {
        String chosen = Optional.ofNullable(directory)
                .or(() -> new MountDefaults(Host::variable).read().get(MountOption.CLUSTER))
                .orElseThrow(() -> new ParameterException(command.commandLine(), "Missing required parameter: 'DIR'"));
        ClusterReport report = ClusterReport.of(PathArguments.resolve("cluster directory", chosen));
        if (json) {
            Console.json(report);
        } else if (report.groups().isEmpty()) {
            Console.result("No mount is using " + report.directory() + " now.");
        } else {
            report.groups().forEach(ClusterStatusCommand::print);
        }
        return 0;
    }

    private static void print(ClusterReport.Group group) {
        if (group.members().isEmpty()) {
            Console.result(group.name()
                    + ": no member answers. Either the job was killed, or its nodes cannot be reached from here: "
                    + String.join(", ", group.silent()));
            return;
        }
        Console.result(group.members().get(0).source() + " (" + group.name() + "): "
                + HumanFormat.count(group.members().size(), "member has", "members have") + " read "
                + HumanFormat.size(group.bytesFromSource()) + " from the source and "
                + HumanFormat.size(group.bytesFromPeers()) + " from peers");
        Console.result(ROW.formatted("HOST", "ADDRESS", "FROM SOURCE", "FROM PEERS", "TO PEERS", "FAILURES"));
        for (MemberStatus member : group.members()) {
            Console.result(ROW.formatted(
                    member.host(),
                    Objects.requireNonNullElse(member.address(), "leaving"),
                    HumanFormat.size(member.bytesFromSource()),
                    HumanFormat.size(member.bytesFromPeers()),
                    HumanFormat.size(member.bytesToPeers()),
                    HumanFormat.count(member.peerFailures())));
        }
        if (!group.silent().isEmpty()) {
            Console.result("  Not answering: " + String.join(", ", group.silent()));
        }
    }
}
