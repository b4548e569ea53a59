package io.balefs.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.common.OptionFile;
import io.balefs.mount.MountSpec;
import io.balefs.mount.supervisor.Launcher;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Signals;
import io.balefs.util.Cleanup;
import io.balefs.util.Installation;
import io.balefs.util.Quantities;
import io.balefs.util.Threads;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ScopeType;

/** The {@code balefs} command: it picks a {@link Subcommand}, runs it, and turns its failure into a message and a status. */
@Command(
        name = "balefs",
        description = "Serves a dataset on shared storage from a node-local cache and packed shards.",
        synopsisSubcommandLabel = "COMMAND",
        versionProvider = Main.Version.class)
public final class Main {
    private static final int LAST_IN_HELP = 10_000;

    @Option(
            names = {"-h", "--help"},
            usageHelp = true,
            order = LAST_IN_HELP,
            scope = ScopeType.INHERIT,
            description = "Show this help.")
    boolean help;

    @Option(
            names = {"-V", "--version"},
            versionHelp = true,
            description = "Show the version.")
    boolean version;

    @Option(
            names = "--verbose",
            order = LAST_IN_HELP + 1,
            scope = ScopeType.INHERIT,
            description = "Show stack traces with errors.")
    boolean verbose;

    private boolean internalError;

    static final class Version implements CommandLine.IVersionProvider {
        @Override
        public String[] getVersion() {
            return new String[] {"balefs " + Installation.version()};
        }
    }

    public Main() {}

    public static void main(String[] decoded) {
        System.setOut(new PrintStream(new FileOutputStream(FileDescriptor.out), true, UTF_8));
        System.setErr(new PrintStream(new FileOutputStream(FileDescriptor.err), true, UTF_8));
        Threads.start("balefs-preload", Main::prepareProcess);
        Console.adaptLogToJournald();
        Main main = new Main();
        int status = main.run(exactArguments(decoded));
        if (status == 0 && hasLostOutput()) {
            Console.error("cannot write all of the results to standard output");
            status = ExitStatus.FAILED;
        }
        Launcher.exiting(status, !main.internalError);
        System.exit(status);
    }

    /** A file that could not be written is a failure. A pipe whose reader has seen enough, as with head, is not. */
    private static boolean hasLostOutput() {
        try {
            return System.out.checkError() && Fd.STANDARD_OUTPUT.stat().type() != Attributes.FIFO;
        } catch (ErrnoException e) {
            return true;
        }
    }

    /** Runs while the arguments are parsed, because the first call into the C library takes time to bind the library. */
    private static void prepareProcess() {
        if (NativeSupervisor.servesAJob()) {
            Signals.ignoreJvmSuspendSignal();
        }
    }

    /** The command line with the named commands, or with every offered command if none of the names is known. */
    public static CommandLine commandLine(Main main, List<String> names) {
        List<Subcommand> named = Arrays.stream(Subcommand.values())
                .filter(command -> names.contains(Quantities.nameOf(command)))
                .toList();
        CommandLine line = new CommandLine(main);
        for (Subcommand command : named.isEmpty() ? Subcommand.offered() : named) {
            line.addSubcommand(Quantities.nameOf(command), command.create(() -> commandLine(new Main(), List.of())));
        }
        return line;
    }

    private int run(String[] arguments) {
        // Examining a command's options takes time, so only the command that was named is added.
        CommandLine line = commandLine(this, Arrays.stream(arguments).limit(1).toList());
        return line.setExpandAtFiles(false)
                .setOverwrittenOptionsAllowed(true)
                .setOut(new PrintWriter(System.out, true, UTF_8))
                .setErr(new PrintWriter(System.err, true, UTF_8))
                .setParameterExceptionHandler((error, ignored) -> wrongUsage(error))
                .setExecutionExceptionHandler(
                        (error, command, result) -> error instanceof MountSpec.InvalidOptionsException
                                ? wrongUsage(new ParameterException(command, error.getMessage()))
                                : failed(error))
                .execute(arguments);
    }

    /** The JVM decodes arguments by the locale, and loses bytes that are not valid there, so they are read again. */
    private static String[] exactArguments(String[] decoded) {
        try (InputStream in = new FileInputStream("/proc/self/cmdline")) {
            String[] all = ByteStrings.decode(in.readAllBytes()).split("\0", -1);
            return Arrays.copyOfRange(all, all.length - 1 - decoded.length, all.length - 1);
        } catch (IOException e) {
            return decoded;
        }
    }

    private static int wrongUsage(ParameterException error) {
        Console.error(String.valueOf(error.getMessage()));
        String guess = error instanceof CommandLine.UnmatchedArgumentException unknown ? guess(unknown) : "";
        System.err.println(
                guess + "See '" + error.getCommandLine().getCommandSpec().qualifiedName() + " --help'.");
        return ExitStatus.WRONG_USAGE;
    }

    /** Suggests the nearest option. picocli alone would offer every option with the same first two letters. */
    private static String guess(CommandLine.UnmatchedArgumentException error) {
        boolean takesCommand =
                Set.of("ladder", "diagnose").contains(error.getCommandLine().getCommandName());
        return (takesCommand ? "Options of your own command go after --. " : "")
                + (error.getSuggestions().isEmpty()
                        ? ""
                        : "Did you mean "
                                + OptionFile.nearest(error.getUnmatched().get(0), error.getSuggestions()) + "? ");
    }

    private int failed(Exception error) {
        if (Cleanup.isStopping()) {
            return ExitStatus.FAILED;
        }
        internalError = !(error instanceof IOException);
        Console.error(
                internalError && !(error instanceof UncheckedIOException)
                        ? "internal error: " + error + (verbose ? "" : " (--verbose shows where)")
                        : String.valueOf(error.getMessage()));
        if (verbose) {
            error.printStackTrace();
        }
        return ExitStatus.FAILED;
    }
}
