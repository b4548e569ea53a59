package io.balefs.pack.build;

import io.balefs.pack.Findings;
import io.balefs.source.SourcePath;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;

/** What a run of the packer has done so far. Any thread may add to it or watch it. */
public final class PackProgress {
    public final LongAdder directories = new LongAdder();
    public final LongAdder found = new LongAdder();
    public final LongAdder done = new LongAdder();
    public final LongAdder writtenFiles = new LongAdder();
    public final LongAdder writtenBytes = new LongAdder();
    public final LongAdder hiddenMembers = new LongAdder();
    public final AtomicLong archiveBytes = new AtomicLong();
    public final AtomicLong archiveBytesRead = new AtomicLong();
    private final Findings<Reason> leftOut = new Findings<>();

    /** Why something stays on the source. */
    public enum Reason {
        LARGE("larger than --max-file-size"),
        EXCLUDED("excluded"),
        CHANGED("changed while being packed, or dated in the future"),
        RESTRICTED("more restricted than the source's root"),
        UNREADABLE("not readable by this user");

        private final String description;

        Reason(String description) {
            this.description = description;
        }

        public String description() {
            return description;
        }
    }

    public void leaveOut(Reason reason, SourcePath path) {
        leftOut.add(reason, path.toString());
    }

    public Findings<Reason> leftOut() {
        return leftOut;
    }

    public long directories() {
        return directories.sum();
    }

    /** Entries other than directories that the crawl has seen. */
    public long found() {
        return found.sum();
    }

    /** How many of those have been dealt with. */
    public long done() {
        return done.sum();
    }

    /** Members of archives that a later member with the same path has replaced. */
    public long hiddenMembers() {
        return hiddenMembers.sum();
    }

    /** The size of the archives to import, or of the shards to rebuild an index from. A pipe counts as 0. */
    public long archiveBytes() {
        return archiveBytes.get();
    }

    /** How much of those archives or shards has been read. */
    public long archiveBytesRead() {
        return archiveBytesRead.get();
    }

    public long writtenFiles() {
        return writtenFiles.sum();
    }

    public long writtenBytes() {
        return writtenBytes.sum();
    }
}
