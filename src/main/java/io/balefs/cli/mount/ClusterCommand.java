package io.balefs.cli.mount;

import picocli.CommandLine.Command;

@Command(
        description = "Show the nodes that share data through a cluster directory.",
        synopsisSubcommandLabel = "ACTION",
        subcommands = ClusterStatusCommand.class)
public final class ClusterCommand {}
