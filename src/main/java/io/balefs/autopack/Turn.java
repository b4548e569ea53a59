package io.balefs.autopack;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.Arrays;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The contents of a turn's file in an {@code Election}. The file is one line, padded with spaces to a fixed size, so that
 * it can be written over in place even on a full filesystem.
 *
 * <pre>
 * working|ended BEAT MACHINE PID HOST ATTEMPTS ENDED-AT SERIES-STARTED-AT PROBLEM...
 * </pre>
 *
 * @param beat a number that the holder keeps changing
 * @param machine names the running kernel and the namespace in which {@code pid} means something
 */
record Turn(boolean ended, long beat, String machine, long pid, String host, PackingHistory history) {
    static final int BYTES = 2048;

    private static final Pattern LINE = Pattern.compile(
            "(working|ended) (\\d{1,18}) (\\S+) (\\d{1,18}) (\\S*) (\\d{1,9}) (\\d{1,18}) (\\d{1,18}) (.*)",
            Pattern.DOTALL);

    /** Stands for a file that is about to be written, or is damaged. Such a turn ends when it has been silent for long. */
    private static final Turn UNREADABLE = new Turn(false, 0, "unknown", 0, "another node", PackingHistory.NONE);

    static Turn ofThisProcess(PackingHistory history) throws IOException {
        String host = Host.name().replaceAll("\\s", "_");
        return new Turn(false, 1, thisMachine(), ProcessHandle.current().pid(), host, history);
    }

    /** Host names are not enough, because containers can share one and yet have process ids of their own. */
    private static String thisMachine() throws IOException {
        return FdStreams.readText("/proc/sys/kernel/random/boot_id").strip()
                + ByteStrings.decode(Fd.CWD.readlink(Name.of("/proc/self/ns/pid")));
    }

    static Turn parse(byte[] file) {
        Matcher line = LINE.matcher(ByteStrings.decode(file));
        if (!line.matches()) {
            return UNREADABLE;
        }
        return new Turn(
                line.group(1).equals("ended"),
                Long.parseLong(line.group(2)),
                line.group(3),
                Long.parseLong(line.group(4)),
                line.group(5),
                new PackingHistory(
                        Integer.parseInt(line.group(6)),
                        Long.parseLong(line.group(7)),
                        Long.parseLong(line.group(8)),
                        line.group(9).strip()));
    }

    byte[] toBytes() {
        byte[] line = ByteStrings.encode((ended ? "ended " : "working ") + beat + " " + machine + " " + pid + " " + host
                + " " + history.attempts() + " " + history.endedAtMillis() + " " + history.seriesStartedAtMillis() + " "
                + history.problem());
        byte[] file = Arrays.copyOf(line, BYTES);
        Arrays.fill(file, Math.min(line.length, BYTES), BYTES, (byte) ' ');
        file[BYTES - 1] = '\n';
        return file;
    }

    Turn nextBeat() {
        return new Turn(false, beat + 1, machine, pid, host, history);
    }

    Turn endedWith(PackingHistory outcome) {
        return new Turn(true, beat, machine, pid, host, outcome);
    }

    /** Whether the holder was a process of this machine, and has gone. */
    boolean isKnownToBeDead() throws IOException {
        return machine.equals(thisMachine()) && !Host.isRunning(pid);
    }
}
