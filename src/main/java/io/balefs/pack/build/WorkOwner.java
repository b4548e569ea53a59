package io.balefs.pack.build;

import io.balefs.pack.PackNames;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * The file {@code owner} in a work directory, which tells other packers whether that directory is still in use. It
 * holds the packer's host name and process id. A packer on the same host looks for the process. A packer on another
 * host looks at the file's mtime, which a heartbeat thread renews every minute.
 */
final class WorkOwner {
    private static final String FILE = "owner";
    private static final long HEARTBEAT_SECONDS = 60;
    private static final long MAX_SILENT_SECONDS = 3600;

    private WorkOwner() {}

    /**
     * Writes the owner file into a work directory, and returns the heartbeat thread. Interrupting the thread ends it.
     */
    static Thread claim(String workPath) throws IOException {
        String path = workPath + "/" + FILE;
        FdStreams.publish(
                path,
                ByteStrings.encode(Host.name() + " " + ProcessHandle.current().pid()));
        return Threads.start("balefs-heartbeat", () -> beat(path));
    }

    private static void beat(String path) {
        try {
            while (true) {
                Threads.sleep(TimeUnit.SECONDS.toMillis(HEARTBEAT_SECONDS));
                try (Fd owner = Fd.open(path, Fd.O_RDONLY)) {
                    owner.touch();
                }
            }
        } catch (IOException e) {
            // The work directory has been closed, or another packer has removed it.
        }
    }

    /**
     * Whether a packer may still be using a work directory of the pack. A packer that is wrongly taken for dead loses
     * its work directory and fails, but damages nothing.
     */
    static boolean isInUse(PosixSource pack, String packPath, Name work) {
        String path = packPath + "/" + work + "/" + FILE;
        try {
            if (!pack.exists(SourcePath.of(work + "/" + FILE))) {
                // The packer has ended, or it has made the directory and is about to write the owner file.
                return pack.exists(SourcePath.ROOT.child(work)) && isNewAndWithoutLog(pack, work);
            }
            List<String> owner = ByteStrings.split(FdStreams.readText(path), ' ');
            if (owner.size() == 2
                    && owner.get(0).equals(Host.name())
                    && owner.get(1).matches("\\d{1,9}")) {
                return Host.isRunning(Long.parseLong(owner.get(1)));
            }
            return ageSeconds(Fd.CWD.stat(Name.of(path), Fd.FORCE_SYNC, 0)) < MAX_SILENT_SECONDS;
        } catch (IOException e) {
            return true;
        }
    }

    private static boolean isNewAndWithoutLog(PosixSource pack, Name work) throws IOException {
        try (Fd inside = pack.root().openDirectory(work)) {
            return ageSeconds(inside.stat()) < HEARTBEAT_SECONDS
                    && inside.names().stream().noneMatch(PackNames::isResumeLog);
        }
    }

    private static long ageSeconds(Attributes file) {
        return System.currentTimeMillis() / 1000 - file.mtime();
    }
}
