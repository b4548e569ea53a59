package io.balefs.cli.mount;

import picocli.CommandLine.Command;

@Command(
        description = "Show or evict what this node has cached.",
        synopsisSubcommandLabel = "ACTION",
        subcommands = {CacheListCommand.class, CacheEvictCommand.class})
public final class CacheCommand {}
