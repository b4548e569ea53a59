package io.balefs.pack.build;

import io.balefs.pack.Findings;
import io.balefs.pack.LinkSummary;
import io.balefs.source.SourcePath;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;

/** What a run of the packer has done so far. Any thread may add to it or watch it. */
public final class PackProgress {
    private final LongAdder directories = new LongAdder();
    private final LongAdder found = new LongAdder();
    private final LongAdder done = new LongAdder();
    private final LongAdder writtenFiles = new LongAdder();
    private final LongAdder writtenBytes = new LongAdder();
    private final LongAdder hiddenMembers = new LongAdder();
    private final AtomicLong archiveBytes = new AtomicLong();
    private final AtomicLong archiveBytesRead = new AtomicLong();
    private final Findings<Reason> leftOut = new Findings<>();
    private volatile LinkSummary outsideLinks = LinkSummary.NONE;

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

    public void addDirectory() {
        directories.increment();
    }

    public void addFound() {
        found.increment();
    }

    /** Starts the count of {@link #found} again. */
    public void resetFound() {
        found.reset();
    }

    public void addDone() {
        done.increment();
    }

    public void addWrittenFile(long bytes) {
        writtenFiles.increment();
        writtenBytes.add(bytes);
    }

    public void addHiddenMember() {
        hiddenMembers.increment();
    }

    public void addArchiveBytes(long bytes) {
        archiveBytes.addAndGet(bytes);
    }

    public void setArchiveBytesRead(long bytes) {
        archiveBytesRead.set(bytes);
    }

    /** Whether progress is best shown in archive bytes, because an import cannot know how many members are to come. */
    public boolean readsArchives() {
        return archiveBytes() + archiveBytesRead() > 0;
    }

    public void leaveOut(Reason reason, SourcePath path) {
        leftOut.add(reason, path.toString());
    }

    public Findings<Reason> leftOut() {
        return leftOut;
    }

    void setOutsideLinks(LinkSummary links) {
        outsideLinks = links;
    }

    /** The symlinks that lead outside the source. They are counted at the end of a run, by the task that publishes. */
    public LinkSummary outsideLinks() {
        return outsideLinks;
    }

    public long directories() {
        return directories.sum();
    }

    /** Entries other than directories that the crawl has seen. */
    public long found() {
        return found.sum();
    }

    /** How many of the entries that were {@link #found} have been packed, kept or left out. */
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
