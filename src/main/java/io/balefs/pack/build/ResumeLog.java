package io.balefs.pack.build;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.balefs.pack.ChunkChecksums;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.source.SourcePath;
import io.balefs.sys.ByteStrings;
import java.io.DataOutputStream;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Records the members that a packer has finished, for a later run that resumes and for the task that joins the work of a
 * job's tasks. One of the log's {@link LogFiles} is completed with each shard. One thread writes the log.
 *
 * <pre>
 * 'C' a shard: name, size, payload, size of its sums file, checksums of its chunks
 * 'S' a shard without the checksums, as earlier releases wrote it
 * 'E' an entry: path, name of its shard, digest of its directory's version, the entry as in the index
 * </pre>
 */
final class ResumeLog {
    private static final int SHARD_RECORD = 'C';
    private static final int EARLIER_SHARD_RECORD = 'S';
    private static final int ENTRY_RECORD = 'E';
    private static final long NO_DIRECTORY_VERSION = 0;

    private final LogFiles files;
    private final ShardTable shards;

    ResumeLog(WorkDirectory work, ShardTable shards, String job) {
        this.files = new LogFiles(work, LogFiles.Kind.MEMBERS, job);
        this.shards = shards;
    }

    void add(Member.Leaf member, PackEntry entry) throws IOException {
        add(member.path(), member.directoryVersion(), entry);
    }

    /** Records that a directory's tar header has been written. Only the entry's attributes are ever used. */
    void add(Member.Listed directory) throws IOException {
        int unnumbered = PackEntry.ROOT_DIRECTORY;
        add(
                directory.path(),
                NO_DIRECTORY_VERSION,
                PackEntry.subdirectory(unnumbered, directory.path().name(), directory.attributes(), unnumbered + 1));
    }

    private void add(SourcePath path, long directoryVersion, PackEntry entry) throws IOException {
        DataOutputStream out = files.startRecord(ENTRY_RECORD);
        LogFiles.writeBytes(out, path.bytes());
        out.writeUTF(entry.isPacked() ? shards.nameOf(entry.shard()) : "");
        out.writeLong(directoryVersion);
        LogFiles.writeBytes(out, entry.encode());
    }

    /** Records a shard that is safe on disk, and completes the current file of the log. */
    void complete(Manifest.Shard shard) throws IOException {
        DataOutputStream out = files.startRecord(SHARD_RECORD);
        out.writeUTF(shard.name());
        for (long size : List.of(shard.sizeBytes(), shard.payloadBytes(), shard.sumsBytes())) {
            out.writeLong(size);
        }
        LogFiles.writeBytes(out, shard.chunkChecksums().base64().getBytes(US_ASCII));
        complete();
    }

    /** Completes the current file of the log, after which other runs read it. */
    void complete() throws IOException {
        files.complete();
    }

    boolean hasUnsavedEntries() {
        return files.hasUnsavedRecords();
    }

    /**
     * Adds the logs of every work directory to {@code previous}, except logs that were written for another audience.
     *
     * @param job the job whose entries are trusted as {@link Trust.CheckedByThisJob}; empty to trust none
     */
    static void readAll(PackDirectory directory, PreviousPack previous, String audience, String job)
            throws IOException {
        LogFiles.readAll(directory, LogFiles.Kind.MEMBERS, audience, (letter, in, writer) -> {
            if (letter != ENTRY_RECORD) {
                Manifest.Shard shard =
                        Manifest.Shard.internal(in.readUTF(), in.readLong(), in.readLong(), in.readLong());
                previous.addShardIfPresent(
                        letter == EARLIER_SHARD_RECORD
                                ? shard
                                : shard.withChunkChecksums(
                                        new ChunkChecksums(new String(LogFiles.readBytes(in), US_ASCII))));
                return;
            }
            SourcePath path = SourcePath.of(ByteStrings.decode(LogFiles.readBytes(in)));
            String shard = in.readUTF();
            long directoryVersion = in.readLong();
            PackEntry entry = PackEntry.decode(LogFiles.readBytes(in));
            if (!job.isEmpty() && writer.equals(job)) {
                previous.add(path, entry, shard, new Trust.CheckedByThisJob(directoryVersion));
            } else if (job.isEmpty() || !isCheckedByThisJob(previous.find(path))) {
                previous.add(path, entry, shard, new Trust.IfUnchanged());
            }
        });
    }

    /** Logs are read in no particular order, and an earlier job's entry must not replace this job's. */
    private static boolean isCheckedByThisJob(PreviousPack.@Nullable Known known) {
        return known != null && known.trust() instanceof Trust.CheckedByThisJob;
    }
}
