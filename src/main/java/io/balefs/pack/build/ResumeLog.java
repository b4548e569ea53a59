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
 * What a packer has finished, for a run that resumes or that joins several tasks' work. A ledger is completed with each
 * shard. It is work in progress and no stored format: one that cannot be read only means packing again.
 *
 * <pre>
 * magic, audience, job; then records; then 0 and a CRC-32C
 * 'S' a shard: name, size, payload, size of its sums
 * 'E' an entry: path, name of its shard, digest of its directory's version, the entry as in the index
 * </pre>
 */
final class ResumeLog {
    private static final String MAGIC = "balefs ledger 1";
    private static final String DRAFT = "draft";
    private static final String PREFIX = "ledger-";

    private final WorkDirectory workDirectory;
    private final ShardTable shards;
    private final String job;
    private final CRC32C crc = new CRC32C();
    private @Nullable DataOutputStream out;
    private int completed;

    ResumeLog(WorkDirectory workDirectory, ShardTable shards, String job) {
        this.workDirectory = workDirectory;
        this.shards = shards;
        this.job = job;
    }

    static boolean isLedger(Name name) {
        return name.toString().startsWith(PREFIX);
    }

    private DataOutputStream out() throws IOException {
        if (out == null) {
            crc.reset();
            out = new DataOutputStream(new CheckedOutputStream(workDirectory.create(DRAFT), crc));
            out.writeUTF(MAGIC);
            out.writeUTF(workDirectory.permissions.digest());
            out.writeUTF(job);
        }
        return out;
    }

    void add(ScratchDb.Member member, PackEntry entry) throws IOException {
        out().writeByte('E');
        writeBytes(member.path().bytes());
        out().writeUTF(entry.kind() == PackEntry.Kind.PACKED ? shards.nameOf(entry.link()) : "");
        out().writeLong(member.directoryVersion());
        writeBytes(entry.encode());
    }

    private void writeBytes(byte[] bytes) throws IOException {
        out().writeInt(bytes.length);
        out().write(bytes);
    }

    /** Makes everything so far count, now that this shard is safe. */
    void complete(Manifest.Shard shard) throws IOException {
        out().writeByte('S');
        out().writeUTF(shard.name());
        for (long size : List.of(shard.sizeBytes(), shard.payloadBytes(), shard.sumsBytes())) {
            out().writeLong(size);
        }
        complete();
    }

    void complete() throws IOException {
        try (DataOutputStream last = out()) {
            last.writeByte(0);
            last.writeInt((int) crc.getValue());
        }
        out = null;
        workDirectory.keep(DRAFT, PREFIX + completed++);
    }

    /** Takes in the ledgers that other runs have left. */
    static void readAll(PackDirectory directory, PreviousPack previous, String audience, String job)
            throws IOException {
        for (Name workshop : directory.names(PackNames.WORK)) {
            try (Fd inside = directory.fd.openDirectory(workshop)) {
                for (Name name :
                        inside.names().stream().filter(ResumeLog::isLedger).toList()) {
                    try (Fd file = inside.open(name, Fd.O_RDONLY | Fd.O_NOFOLLOW, 0)) {
                        if (isSound(file)) {
                            read(file, previous, audience, job);
                        }
                    }
                }
            } catch (ErrnoException e) {
                // It is another user's, or has just been swept away.
            }
        }
    }

    private static boolean isSound(Fd file) throws IOException {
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
            for (int kind; (kind = in.readByte()) != 0; ) {
                if (kind == 'S') {
                    previous.offer(
                            new Manifest.Shard(in.readUTF(), in.readLong(), in.readLong(), in.readLong(), "", 0));
                    continue;
                }
                SourcePath path = SourcePath.of(ByteStrings.decode(in.readNBytes(in.readInt())));
                String shard = in.readUTF();
                long directoryVersion = in.readLong();
                previous.remember(
                        path,
                        PackEntry.decode(in.readNBytes(in.readInt())),
                        shard,
                        sameJob ? directoryVersion : PreviousPack.UNVOUCHED);
            }
        }
    }
}
