package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.job.JobEnd;
import io.balefs.job.JobRunner;
import io.balefs.measure.gpu.NodeGpus;
import io.balefs.mount.Daemon;
import io.balefs.mount.Mount;
import io.balefs.mount.SuccessorState;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.sys.Host;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Unmatched;

/** What the supervisor runs after a daemon has ended. {@link SuccessorState} describes the arguments. */
@Command(hidden = true)
public final class ResumeCommand implements Callable<Integer> {
    @Unmatched
    List<String> words = new ArrayList<>();

    @Override
    public Integer call() throws IOException {
        Daemon.loadLibrariesInBackground();
        SuccessorState state = SuccessorState.parse(words);
        try (Daemon daemon = Daemon.start(NativeSupervisor.connect(), NodeGpus::new)) {
            JobEnd jobEnd = null;
            try {
                if (NativeSupervisor.servesAJob()) {
                    jobEnd = JobRunner.resume(daemon, state, Console::error);
                } else {
                    daemon.resume(state, spec -> false).forEach(Mount::logAdvice);
                }
                daemon.reportServing();
            } catch (IOException | RuntimeException | Error e) {
                // Closing the daemon would unmount, and fail the requests in hand. The supervisor tries again.
                Console.error("cannot resume: " + (e instanceof UserError ? e.getMessage() : e));
                Host.exit(ExitStatus.FAILED);
            }
            if (jobEnd != null) {
                jobEnd.serveUntilJobEnds();
            } else {
                daemon.addOptionalThreads();
                daemon.awaitNoMounts();
            }
        }
        return 0;
    }
}
