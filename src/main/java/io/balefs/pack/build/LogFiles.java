package io.balefs.pack.build;

import io.balefs.pack.PackNames;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Credentials;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Name;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.util.List;
import java.util.zip.CRC32C;
import java.util.zip.CheckedOutputStream;
import org.jspecify.annotations.Nullable;

/**
 * The files of one log in a {@link WorkDirectory}. A file gets its name once it is complete, and later runs read it from
 * then on. Logs are work in progress and not a stored format: a file that cannot be read only means that its work is done
 * again. One thread at a time writes.
 *
 * <pre>
 * magic, audience, job; then records, each of which starts with a letter; then 0 and a CRC-32C
 * </pre>
 */
final class LogFiles {
    private static final int END = 0;
    private static final int BLOCK_BYTES = 1 << 16;

    private final WorkDirectory work;
    private final Kind kind;
    private final String job;
    private final CRC32C crc = new CRC32C();
    private @Nullable DataOutputStream out;
    private int completedFiles;

    /** The logs that a packer writes. */
    enum Kind {
        MEMBERS("", "balefs ledger 2", "balefs ledger 1"),
        LISTINGS(".listings", "balefs listings 1");

        /** The magic that is written, followed by the earlier ones that can still be read. */
        @SuppressWarnings("ImmutableEnumChecker") // the list cannot be changed
        private final List<String> magics;

        private final String ending;

        Kind(String ending, String... magics) {
            this.magics = List.of(magics);
            this.ending = ending;
        }

        private static Kind of(Name file) {
            return file.toString().endsWith(LISTINGS.ending) ? LISTINGS : MEMBERS;
        }
    }

    /** Reads the rest of one record, from a file that {@code job} wrote. */
    interface RecordReader {
        void read(int letter, DataInputStream in, String job) throws IOException;
    }

    LogFiles(WorkDirectory work, Kind kind, String job) {
        this.work = work;
        this.kind = kind;
        this.job = job;
    }

    /** Starts a record, and returns the stream for its fields. */
    DataOutputStream startRecord(int letter) throws IOException {
        if (out == null) {
            crc.reset();
            out = new DataOutputStream(new CheckedOutputStream(work.create(draftName()), crc));
            out.writeUTF(kind.magics.get(0));
            out.writeUTF(work.permissions().audience());
            out.writeUTF(job);
        }
        out.writeByte(letter);
        return out;
    }

    private String draftName() {
        return "draft" + kind.ending;
    }

    boolean hasUnsavedRecords() {
        return out != null;
    }

    /** Completes the current file, after which other runs read it. */
    void complete() throws IOException {
        try (DataOutputStream last = startRecord(END)) {
            last.writeInt((int) crc.getValue());
        }
        out = null;
        work.keepResumeLog(draftName(), PackNames.resumeLog(completedFiles++) + kind.ending);
    }

    static void writeBytes(DataOutputStream out, byte[] bytes) throws IOException {
        out.writeInt(bytes.length);
        out.write(bytes);
    }

    static byte[] readBytes(DataInputStream in) throws IOException {
        return in.readNBytes(in.readInt());
    }

    /** Reads one kind of log from every work directory, except the files that were written for another audience. */
    static void readAll(PackDirectory directory, Kind kind, String audience, RecordReader reader) throws IOException {
        PosixSource pack = directory.source();
        for (Name workName : directory.names(PackNames.WORK)) {
            try (Fd inside = directory.fd().openDirectory(workName)) {
                for (Name name : pack.call(Call.LIST, workName, Credentials.OWN, inside::names)) {
                    if (PackNames.isResumeLog(name) && Kind.of(name) == kind) {
                        try (Fd file = pack.call(
                                Call.OPEN,
                                name,
                                Credentials.OWN,
                                () -> inside.open(name, Fd.O_RDONLY | Fd.O_NOFOLLOW, 0))) {
                            if (passesChecksum(pack, file)) {
                                read(file, kind, audience, reader);
                            }
                        }
                    }
                }
            } catch (ErrnoException e) {
                // The work directory is another user's, or has just been removed.
            }
        }
    }

    private static boolean passesChecksum(PosixSource pack, Fd file) throws IOException {
        CRC32C crc = new CRC32C();
        DataInputStream in = new DataInputStream(new BufferedInputStream(FdStreams.input(file)));
        long size = file.stat().size();
        for (long left = size - Integer.BYTES; left > 0; left -= BLOCK_BYTES) {
            byte[] block = in.readNBytes((int) Math.min(left, BLOCK_BYTES));
            crc.update(block);
            pack.metrics().addBytesRead(block.length);
        }
        return size > Integer.BYTES && in.readInt() == (int) crc.getValue();
    }

    private static void read(Fd file, Kind kind, String audience, RecordReader reader) throws IOException {
        try (Fd again = Fd.open(file.procPath(), Fd.O_RDONLY)) {
            DataInputStream in = new DataInputStream(new BufferedInputStream(FdStreams.input(again)));
            if (kind.magics.contains(in.readUTF()) && in.readUTF().equals(audience)) {
                String job = in.readUTF();
                for (int letter; (letter = in.readByte()) != END; ) {
                    reader.read(letter, in, job);
                }
            }
        }
    }
}
