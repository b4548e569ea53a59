package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.control.ControlClient;
import io.balefs.control.ControlRequest;
import io.balefs.mount.PathArguments;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

@Command(description = "Make a mount look at the source again for a file or a whole tree.")
public final class RefreshCommand implements Callable<Integer> {
    @Parameters(paramLabel = "PATH", description = "A mount point, or a path inside one.")
    String path;

    @Override
    public Integer call() throws IOException {
        PathArguments.Mounted place = PathArguments.inMount(path);
        boolean exists = new ControlClient(place.mount())
                .ask(ControlRequest.of(ControlRequest.REFRESH, place.relative()), Boolean.class);
        Console.note("Refreshed " + path + (exists ? "" : ", which does not exist on the source"));
        return 0;
    }
}
