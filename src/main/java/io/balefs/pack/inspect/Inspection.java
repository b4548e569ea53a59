package io.balefs.pack.inspect;

import io.balefs.pack.Findings;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackReader;
import io.balefs.pack.PackSubtree;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoAction;
import io.balefs.sys.LocalPaths;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;

/**
 * One pass over every entry of a pack. A problem with an entry is added to the findings, and the pass goes on. One
 * thread calls {@link #run}, which hands most of the work to a pool. Any thread may watch the counts.
 */
public abstract class Inspection {
    final PackReader files;
    final Findings<Problem> findings = new Findings<>();
    private final LongAdder done = new LongAdder();
    private final AtomicLong total = new AtomicLong();

    /** What can be found. */
    public enum Problem {
        ADDED("Added to the source"),
        REMOVED("Removed from the source"),
        CHANGED("Changed in the source"),
        DAMAGED("Damaged in the pack"),
        NOT_PACKED("Not in the pack"),
        FAILED("Could not be read or written");

        private final String description;

        Problem(String description) {
            this.description = description;
        }

        public String description() {
            return description;
        }
    }

    Inspection(PackReader files) {
        this.files = files;
    }

    /**
     * Reads the manifest of a directory that the user has named as a pack, and explains what is wrong if it is not one.
     */
    public static PackReader openPack(PosixSource pack, OpenFileCache openFiles) throws IOException {
        if (!pack.exists(SourcePath.ROOT.child(Manifest.FILE)) && !PackNames.hasShardsAndNoPacker(pack)) {
            String beside = PackNames.defaultPath(pack.location());
            throw new UserError(pack.location()
                    + (LocalPaths.exists(beside)
                            ? " is not a pack; its pack is " + beside
                            : " has no manifest: it is not a pack, or packing it has not finished"));
        }
        try {
            return new PackReader(pack, Manifest.read(pack), openFiles, PackReader.Use.ONCE);
        } catch (IOException e) {
            throw PackNames.unusable(pack, e);
        }
    }

    public abstract void run() throws IOException;

    /** Whether the pass found nothing at all, not even a file that the pack leaves on the source. */
    public boolean foundNothing() {
        return findings.groups().isEmpty();
    }

    /** Whether the pack is known to hold the whole tree, and so can be standalone. */
    public boolean standsAlone() {
        return foundNothing();
    }

    /** The pack's directory. */
    public String pack() {
        return files.location();
    }

    public Findings<Problem> findings() {
        return findings;
    }

    public long done() {
        return done.sum();
    }

    /** How many entries the index has; 0 until its header has been read. */
    public long total() {
        return total.get();
    }

    /** Hands each entry to the visitor, in the index's order. The visitor passes its work to {@link #process}. */
    void scan(PackIndex index, PackIndex.Visitor visitor) throws IOException {
        total.set(index.entries());
        index.scan(visitor, this::noteDamagedIndex);
    }

    /** As the other {@code scan}, for one directory of the pack. The total grows as the entries are found. */
    void scan(PackSubtree subtree, PackIndex.Visitor visitor) throws IOException {
        subtree.scan(
                (path, entry) -> {
                    total.incrementAndGet();
                    visitor.visit(path, entry);
                },
                this::noteDamagedIndex);
    }

    private void noteDamagedIndex(PackFormatException damage) {
        findings.add(Problem.DAMAGED, "part of the index: " + damage.getMessage());
    }

    /** Runs the work for one entry of the index, and then counts the entry as done. */
    void process(SourcePath path, IoAction task) throws IOException {
        attempt(path, task);
        done.increment();
    }

    /**
     * Reports an incomplete pack in which no entry says what is missing, as happens after its index has been rebuilt.
     */
    void noteUnnamedGaps() {
        if (!files.manifest().complete() && findings.count(Problem.NOT_PACKED) == 0) {
            findings.add(Problem.NOT_PACKED, "whatever was not in the shards when the index was rebuilt");
        }
    }

    /**
     * Runs work on one path. Damage and failed system calls become findings, except that a full disk or quota ends the
     * pass.
     */
    void attempt(SourcePath path, IoAction task) throws IOException {
        try {
            task.run();
        } catch (PackFormatException e) {
            findings.add(Problem.DAMAGED, path + ": " + e.getMessage());
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOSPC) || e.is(Errno.EDQUOT)) {
                throw new UserError("cannot write " + path, e);
            }
            findings.add(Problem.FAILED, path + ": " + e.getMessage());
        }
    }
}
