package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackNames;
import io.balefs.source.SourcePath;
import io.balefs.sys.ByteStrings;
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
 * Records what a packer has finished, for a later run that resumes and for the task that joins the work of a job's
 * tasks. The log is a series of files in the {@link WorkDirectory}, one completed with each shard. It is work in
 * progress and not a stored format: a file that cannot be read only means that its members are packed again. One
 * thread writes it.
 *
 * <pre>
 * magic, audience, job; then records; then 0 and a CRC-32C
 * 'S' a shard: name, size, payload, size of its sums file
 * 'E' an entry: path, name of its shard, digest of its directory's version, the entry as in the index
 * </pre>
 */
final class ResumeLog {
    private static final String MAGIC = "balefs ledger 1";
    private static final String DRAFT = "draft";
    private static final int SHARD_RECORD = 'S';
    private static final int ENTRY_RECORD = 'E';
    private static final int END = 0;

    private final WorkDirectory work;
    private final ShardTable shards;
    private final String job;
    private final CRC32C crc = new CRC32C();
    private @Nullable DataOutputStream out;
    private int completedFiles;

    ResumeLog(WorkDirectory work, ShardTable shards, String job) {
        this.work = work;
        this.shards = shards;
        this.job = job;
    }

    private DataOutputStream out() throws IOException {
        if (out == null) {
            crc.reset();
            out = new DataOutputStream(new CheckedOutputStream(work.create(DRAFT), crc));
            out.writeUTF(MAGIC);
            out.writeUTF(work.permissions().audience());
            out.writeUTF(job);
        }
        return out;
    }

    void add(Member.Leaf member, PackEntry entry) throws IOException {
        out().writeByte(ENTRY_RECORD);
        writeBytes(member.path().bytes());
        out().writeUTF(entry.isPacked() ? shards.nameOf(entry.shard()) : "");
        out().writeLong(member.directoryVersion());
        writeBytes(entry.encode());
    }

    private void writeBytes(byte[] bytes) throws IOException {
        out().writeInt(bytes.length);
        out().write(bytes);
    }

    /** Records a shard that is safe on disk, and completes the current file of the log. */
    void complete(Manifest.Shard shard) throws IOException {
        out().writeByte(SHARD_RECORD);
        out().writeUTF(shard.name());
        for (long size : List.of(shard.sizeBytes(), shard.payloadBytes(), shard.sumsBytes())) {
            out().writeLong(size);
        }
        complete();
    }

    /** Completes the current file of the log, after which other runs read it. */
    void complete() throws IOException {
        try (DataOutputStream last = out()) {
            last.writeByte(END);
            last.writeInt((int) crc.getValue());
        }
        out = null;
        work.keepResumeLog(DRAFT, PackNames.resumeLog(completedFiles++));
    }

    /**
     * Adds the logs of every work directory to {@code previous}, except logs that were written for another audience.
     *
     * @param job the job whose tasks' entries are trusted as {@link Trust.CheckedByThisJob}; empty to trust none
     */
    static void readAll(PackDirectory directory, PreviousPack previous, String audience, String job)
            throws IOException {
        for (Name workName : directory.names(PackNames.WORK)) {
            try (Fd inside = directory.fd().openDirectory(workName)) {
                for (Name name :
                        inside.names().stream().filter(PackNames::isResumeLog).toList()) {
                    try (Fd file = inside.open(name, Fd.O_RDONLY | Fd.O_NOFOLLOW, 0)) {
                        if (passesChecksum(file)) {
                            read(file, previous, audience, job);
                        }
                    }
                }
            } catch (ErrnoException e) {
                // The work directory is another user's, or has just been removed.
            }
        }
    }

    private static boolean passesChecksum(Fd file) throws IOException {
        CRC32C crc = new CRC32C();
        DataInputStream in = new DataInputStream(new BufferedInputStream(FdStreams.input(file)));
        long left = file.stat().size() - Integer.BYTES;
        for (; left > 0; left -= 1 << 16) {
            crc.update(in.readNBytes((int) Math.min(left, 1 << 16)));
        }
        return file.stat().size() > Integer.BYTES && in.readInt() == (int) crc.getValue();
    }

    private static void read(Fd file, PreviousPack previous, String audience, String job) throws IOException {
        try (Fd again = Fd.open(file.procPath(), Fd.O_RDONLY)) {
            DataInputStream in = new DataInputStream(new BufferedInputStream(FdStreams.input(again)));
            if (!in.readUTF().equals(MAGIC) || !in.readUTF().equals(audience)) {
                return;
            }
            boolean sameJob = in.readUTF().equals(job) && !job.isEmpty();
            for (int kind; (kind = in.readByte()) != END; ) {
                if (kind == SHARD_RECORD) {
                    previous.addShardIfPresent(
                            Manifest.Shard.internal(in.readUTF(), in.readLong(), in.readLong(), in.readLong()));
                    continue;
                }
                SourcePath path = SourcePath.of(ByteStrings.decode(in.readNBytes(in.readInt())));
                String shard = in.readUTF();
                long directoryVersion = in.readLong();
                previous.add(
                        path,
                        PackEntry.decode(in.readNBytes(in.readInt())),
                        shard,
                        sameJob ? new Trust.CheckedByThisJob(directoryVersion) : new Trust.IfUnchanged());
            }
        }
    }
}
