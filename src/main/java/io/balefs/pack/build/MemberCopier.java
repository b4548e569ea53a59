package io.balefs.pack.build;

import io.balefs.pack.DataLocation;
import io.balefs.pack.PackEntry;
import io.balefs.pack.work.OrderedExecutor;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.BlockInput;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Copies members into shards, and adds their entries to the {@link EntryTable}. A pool of threads reads ahead through
 * {@link MemberLoader}, and the calling thread writes the results in the order of the {@link MemberTable}.
 */
final class MemberCopier {
    private final PosixSource source;
    private final MemberLoader loader;
    private final Omissions omissions;
    private final MemberTable members;
    private final EntryTable entries;
    private final PackProgress progress;
    private final @Nullable Output output;
    private final @Nullable BackgroundRun background;
    private byte[] lastSampleKey = new byte[0];

    /** Where members are written. A dry run has no output, and only counts what it would write. */
    record Output(ShardWriter shards, ResumeLog resumeLog) {
        /** Completes the current shard and the log, so that a later run keeps all that has been stored. */
        private void save() throws IOException {
            shards.finish();
            if (resumeLog.hasUnsavedEntries()) {
                resumeLog.complete();
            }
        }
    }

    /** Chooses the members that one pass copies. */
    interface Filter {
        boolean includes(Member member) throws IOException;
    }

    MemberCopier(
            PosixSource source,
            MemberLoader loader,
            Omissions omissions,
            MemberTable members,
            EntryTable entries,
            PackProgress progress,
            @Nullable Output output,
            @Nullable BackgroundRun background) {
        this.source = source;
        this.loader = loader;
        this.omissions = omissions;
        this.members = members;
        this.entries = entries;
        this.progress = progress;
        this.output = output;
        this.background = background;
    }

    /**
     * Makes one pass over the members, and completes the last shard.
     *
     * @param rewrite whether to keep nothing that an earlier run packed
     * @param logKept whether the resume log also gets the entries that were kept, so that another task of the job, or a
     *     later background run, need not check them again
     */
    void copy(Filter filter, boolean rewrite, boolean logKept) throws IOException {
        BufferedBytesLimit limit = new BufferedBytesLimit(Tuning.CURRENT.packBufferedBytes());
        AtomicLong positions = new AtomicLong();
        try (OrderedExecutor executor = BackgroundRun.executorFor(background)) {
            members.forEach(member -> {
                if (!filter.includes(member)) {
                    return;
                }
                if (member instanceof Member.Leaf leaf) {
                    long position = positions.getAndIncrement();
                    executor.submit(
                            () -> loader.load(leaf, rewrite, bytes -> limit.reserve(position, bytes)), loaded -> {
                                store(leaf, loaded, logKept);
                                limit.releaseNext();
                            });
                } else if (member instanceof Member.Listed directory) {
                    executor.submit(() -> loader.mustWrite(directory, rewrite), mustWrite -> {
                        beforeStoring(directory, mustWrite, 0);
                        if (mustWrite && output != null) {
                            output.shards.writeHeader(directory.path(), directory.attributes(), PackEntry.NO_TARGET);
                            if (background != null) {
                                output.resumeLog.add(directory);
                            }
                        }
                    });
                }
            });
            executor.finish();
        }
        if (output != null && background != null) {
            output.save();
        } else if (output != null) {
            output.shards.finish();
        }
    }

    /** Lets a background packer save its work between two samples, and pace its writing. */
    private void beforeStoring(Member member, boolean mustWrite, long dataBytes) throws IOException {
        if (background == null || output == null) {
            return;
        }
        byte[] sampleKey = SampleKeys.of(member.path());
        if (!Arrays.equals(sampleKey, lastSampleKey)) {
            background.checkpoints().pass(output::save);
        }
        lastSampleKey = sampleKey;
        if (mustWrite) {
            background.host().beforeWriting(ChecksumWriter.bytesInTar(dataBytes));
        }
    }

    private void store(Member.Leaf leaf, MemberLoader.Loaded loaded, boolean logKept) throws IOException {
        PackEntry entry = loaded.entry();
        beforeStoring(
                leaf, loaded.mustWrite(), entry.isPacked() ? entry.attributes().size() : 0);
        if (loaded.mustWrite() && entry.isPacked()) {
            progress.addWrittenFile(entry.attributes().size());
            if (output != null && entry.isSmall()) {
                InputStream data = new ByteArrayInputStream(loaded.data().array());
                entry = entry.withLocation(output.shards.writeFile(leaf.path(), entry.attributes(), data));
            } else if (output != null) {
                entry = writeLargeFile(output.shards, leaf, entry);
            }
        } else if (loaded.mustWrite() && output != null) {
            output.shards.writeHeader(leaf.path(), entry.attributes(), entry.target());
        }
        entries.add(entry);
        boolean isWorthLogging = entry.isPacked()
                || entry.attributes().isSymlink()
                || (background != null && entry.kind() == PackEntry.Kind.UNPACKED);
        if (output != null && isWorthLogging && (loaded.mustWrite() || (logKept && !loaded.isLogged()))) {
            output.resumeLog.add(leaf, entry);
        }
        progress.addDone();
    }

    /** Streams a file from the source into the shard, and leaves it out of the index if it changed meanwhile. */
    private PackEntry writeLargeFile(ShardWriter writer, Member.Leaf leaf, PackEntry entry) throws IOException {
        SourcePath path = leaf.path();
        SourceFile file;
        try {
            file = source.open(path);
        } catch (ErrnoException e) {
            return omissions.leaveOut(leaf.directory(), path, Omissions.reasonFor(e, source, path));
        }
        try (file) {
            DataLocation location = writer.writeFile(path, entry.attributes(), new ZeroPaddedInput(file, path));
            return file.holds(entry.attributes(), true)
                    ? entry.withLocation(location)
                    : omissions.leaveOut(leaf.directory(), path, PackProgress.Reason.CHANGED);
        }
    }

    /** A file followed by zeros, because a member must be as long as its header says even if the file has shrunk. */
    private final class ZeroPaddedInput extends BlockInput {
        private final SourceFile file;
        private final SourcePath path;
        private final NativeBuffer buffer = NativeBuffer.allocate(PackEntry.PIECE_BYTES + NativeBuffer.PAGE_BYTES);
        private long offset;

        ZeroPaddedInput(SourceFile file, SourcePath path) {
            this.file = file;
            this.path = path;
        }

        @Override
        public int read(byte[] into, int at, int wanted) throws IOException {
            int length = Math.min(wanted, PackEntry.PIECE_BYTES);
            try {
                int count = file.read(offset, buffer, 0, length);
                buffer.bytes().get(0, into, at, count);
                Arrays.fill(into, at + count, at + length, (byte) 0);
            } catch (ErrnoException e) {
                throw new UserError("cannot read " + source.location() + "/" + path, e);
            }
            offset += length;
            return length;
        }
    }
}
