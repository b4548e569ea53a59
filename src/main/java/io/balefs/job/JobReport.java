package io.balefs.job;

import io.balefs.control.Status;
import io.balefs.mount.PathArguments;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * What {@code balefs run --report} saves when the job ends.
 *
 * @param exitStatus as a shell reports it; of several ranks, the first that was not 0
 * @param advice the advice of the closing lines
 */
public record JobReport(int schema, String host, int exitStatus, Status.@Nullable Advice advice, List<Status> mounts) {
    /** Stalled storage must not keep a job that has ended. */
    private static final Duration TIMEOUT = Duration.ofSeconds(10);

    /** Returns the real path of a report's file. Throws now, and not after the job, if the file cannot be written. */
    public static String checkFile(String argument) throws IOException {
        String path = PathArguments.resolve("--report", argument);
        if (LocalPaths.exists(path)) {
            requireReplaceable(argument, Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0));
        }
        Name trial = Name.of(LocalPaths.join(LocalPaths.parent(path), "." + UUID.randomUUID() + ".part"));
        try {
            Fd.CWD.open(trial, Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL, 0600).close();
            Fd.CWD.remove(trial);
        } catch (ErrnoException e) {
            throw cannotWrite(argument, e);
        }
        return path;
    }

    private static void requireReplaceable(String argument, Attributes file) throws IOException {
        if (!file.isRegular()) {
            throw new UserError("--report " + argument + " is not a regular file; name a file to write");
        }
        // Under a scheduler, /dev/stdout leads to the job's log.
        for (Fd output : List.of(Fd.STANDARD_OUTPUT, Fd.STANDARD_ERROR)) {
            Attributes log = output.stat();
            if (log.device() == file.device() && log.inode() == file.inode()) {
                throw new UserError("--report " + argument + " would replace the job's output; name another file");
            }
        }
    }

    void save(String path) throws IOException {
        byte[] json = Json.MAPPER.writerWithDefaultPrettyPrinter().writeValueAsBytes(this);
        try {
            Threads.within(TIMEOUT, "its filesystem", () -> {
                FdStreams.publish(path, json);
                return path;
            });
        } catch (IOException e) {
            throw cannotWrite(path, e);
        }
    }

    private static UserError cannotWrite(String path, IOException cause) {
        return new UserError("cannot write the report " + path, cause);
    }
}
