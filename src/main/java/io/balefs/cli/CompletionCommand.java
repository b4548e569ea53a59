package io.balefs.cli;

import java.util.function.Supplier;
import picocli.AutoComplete;
import picocli.CommandLine;
import picocli.CommandLine.Command;

@Command(description = "Print a completion script for bash and zsh.")
final class CompletionCommand implements Runnable {
    private final Supplier<CommandLine> allCommands;

    CompletionCommand(Supplier<CommandLine> allCommands) {
        this.allCommands = allCommands;
    }

    @Override
    public void run() {
        System.out.print(AutoComplete.bash("balefs", allCommands.get()));
    }
}
