package io.balefs.pack.build;

import io.balefs.pack.PackEntry;
import io.balefs.pack.VerifiedContents;
import io.balefs.pack.build.ScratchDb.Member;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.BlockInput;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** Takes a run's members to their shards and their entries to the table. Reads run ahead; one thread writes in order. */
final class MemberCopier {
    private static final long WINDOW_BYTES = 64 << 20;

    private final PackContext context;
    private final MemberLoader loader;
    private final ScratchDb table;
    private final @Nullable ShardWriter writer;
    private final @Nullable ResumeLog resumeLog;

    /** Chooses members. */
    interface Choice {
        boolean includes(Member member) throws IOException;
    }

    /** Without a writer and a ledger, it only counts. */
    MemberCopier(
            PackContext context,
            MemberLoader loader,
            ScratchDb table,
            @Nullable ShardWriter writer,
            @Nullable ResumeLog resumeLog) {
        this.context = context;
        this.loader = loader;
        this.table = table;
        this.writer = writer;
        this.resumeLog = resumeLog;
    }

    /**
     * Copies the members that are chosen.
     *
     * @param anew whether to keep nothing that an earlier run packed
     * @param vouch whether the ledger should also say which entries were found to be current
     */
    void copy(Choice choice, boolean anew, boolean vouch) throws IOException {
        BufferedBytesLimit window = new BufferedBytesLimit(WINDOW_BYTES);
        AtomicLong positions = new AtomicLong();
        try (OrderedExecutor executor = new OrderedExecutor()) {
            table.forEachMember(member -> {
                if (choice.includes(member)) {
                    long position = positions.getAndIncrement();
                    executor.submit(
                            () -> loader.read(member, anew, bytes -> window.enter(position, bytes)), content -> {
                                store(content, vouch);
                                window.advance();
                            });
                }
            });
            executor.finish();
        }
        if (writer != null) {
            writer.finish();
        }
    }

    private void store(MemberLoader.Content content, boolean vouch) throws IOException {
        Member member = content.member();
        PackEntry entry = content.entry();
        boolean file = entry.kind() == PackEntry.Kind.PACKED;
        if (content.isNew() && file) {
            context.progress().writtenFiles.increment();
            context.progress().writtenBytes.add(entry.attributes().size());
            entry = writer == null ? entry.inShard(Integer.MAX_VALUE) : write(writer, content);
        } else if (content.isNew() && writer != null) {
            writer.writeName(member.path(), entry.attributes(), entry.target().bytes());
        }
        if (entry.kind() == PackEntry.Kind.SELF) {
            return;
        }
        table.addEntry(entry);
        if (resumeLog != null
                && (content.isNew() || vouch)
                && (entry.kind() == PackEntry.Kind.PACKED || entry.attributes().isSymlink())) {
            resumeLog.add(member, entry);
        }
        context.progress().done.increment();
    }

    private PackEntry write(ShardWriter shard, MemberLoader.Content content) throws IOException {
        SourcePath path = content.member().path();
        Attributes attributes = content.entry().attributes();
        if (attributes.size() <= PackEntry.MAX_SMALL_BYTES) {
            return content.entry()
                    .at(shard.writeFile(
                            path,
                            attributes,
                            new ByteArrayInputStream(content.data().array())));
        }
        SourceFile file;
        try {
            file = context.source().open(path);
        } catch (ErrnoException e) {
            return loader.leaveOut(content.member(), MemberLoader.reasonFor(e, context.source(), path))
                    .entry();
        }
        try (file) {
            PackEntry entry = content.entry().at(shard.writeFile(path, attributes, new Padded(file, path)));
            return file.holds(attributes, true)
                    ? entry
                    : loader.leaveOut(content.member(), PackProgress.Reason.CHANGED)
                            .entry();
        }
    }

    /** A file followed by zeros, because a member must be as long as its header says even if the file has shrunk. */
    private final class Padded extends BlockInput {
        private final SourceFile file;
        private final SourcePath path;
        private final NativeBuffer buffer =
                NativeBuffer.allocate(VerifiedContents.PIECE_BYTES + NativeBuffer.PAGE_BYTES);
        private long offset;

        Padded(SourceFile file, SourcePath path) {
            this.file = file;
            this.path = path;
        }

        @Override
        public int read(byte[] into, int at, int wanted) throws IOException {
            int length = Math.min(wanted, VerifiedContents.PIECE_BYTES);
            try {
                int count = file.read(offset, buffer, 0, length);
                buffer.bytes().get(0, into, at, count);
                Arrays.fill(into, at + count, at + length, (byte) 0);
            } catch (ErrnoException e) {
                throw new UserError("cannot read " + context.source().location() + "/" + path, e);
            }
            offset += length;
            return length;
        }
    }
}
