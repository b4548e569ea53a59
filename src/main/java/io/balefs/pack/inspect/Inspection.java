package io.balefs.pack.inspect;

import io.balefs.pack.Findings;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackReader;
import io.balefs.pack.build.OrderedExecutor;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.concurrent.atomic.LongAdder;

/** One pass over every entry of a pack, which goes on past damage. */
public abstract class Inspection {
    final PackReader files;
    final Findings<Problem> findings = new Findings<>();
    private final LongAdder done = new LongAdder();
    private volatile long total;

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

    public Findings<Problem> findings() {
        return findings;
    }

    public long done() {
        return done.sum();
    }

    public long total() {
        return total;
    }

    /** Hands each entry to the visitor, in the index's order. The visitor passes its work to {@link #process}. */
    void scan(PackIndex index, PackIndex.Visitor visitor) throws IOException {
        total = index.entries();
        index.scan(visitor, damage -> findings.add(Problem.DAMAGED, "part of the index: " + damage.getMessage()));
    }

    /** Runs the work for one entry of the index, and then counts the entry as done. */
    void process(SourcePath path, OrderedExecutor.Task task) throws IOException {
        attempt(path, task);
        done.increment();
    }

    /** A rebuilt index may lack files without naming them. */
    void noteUnnamedGaps() {
        if (!files.manifest().complete() && findings.count(Problem.NOT_PACKED) == 0) {
            findings.add(Problem.NOT_PACKED, "whatever was not in the shards when the index was rebuilt");
        }
    }

    /** Runs work on one path, and notes its failure. */
    void attempt(SourcePath path, OrderedExecutor.Task task) throws IOException {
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
