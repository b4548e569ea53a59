package io.balefs.cli.measure;

import picocli.CommandLine.Command;

@Command(
        description = "Measure what storage costs a GPU job.",
        synopsisSubcommandLabel = "BENCHMARK",
        subcommands = {
            BenchTrainCommand.class,
            BenchLadderCommand.class,
            BenchMetadataCommand.class,
            BenchCheckpointCommand.class,
            BenchLoadCommand.class,
            BenchCompareCommand.class
        })
public final class BenchCommand {}
