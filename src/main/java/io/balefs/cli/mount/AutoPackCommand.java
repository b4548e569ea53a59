package io.balefs.cli.mount;

import io.balefs.autopack.BackgroundPacker;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;

/** What a daemon with {@code --auto-pack} runs to pack a source. The daemon gives the task on standard input. */
@Command(hidden = true)
public final class AutoPackCommand implements Callable<Integer> {
    @Override
    public Integer call() throws IOException {
        BackgroundPacker.serveDaemon();
        return 0;
    }
}
