package io.balefs.cli;

import picocli.CommandLine.Command;

@Command(description = "Print a completion script for bash and zsh.")
final class CompletionCommand implements Runnable {
    @Override
    public void run() {
        System.out.print(picocli.AutoComplete.bash("balefs", Main.commandLine(new Main(), Main.COMMANDS)));
    }
}
