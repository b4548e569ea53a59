package io.balefs.pack;

import io.balefs.pack.PackEntry.Kind;
import io.balefs.pack.Tally.Reason;
import io.balefs.pack.Worktable.Member;
import io.balefs.source.Source;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Clock;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;

/** Lists the source's directories in parallel, a depth at a time, so that their numbers do not depend on timing. */
final class Crawler {
    private final Source source;
    private final Audience audience;
    private final Worktable table;
    private final Tally tally;
    private final Clock clock;
    private int nextNumber;

    Crawler(Source source, Audience audience, Worktable table, Tally tally, Clock clock) {
        this.clock = clock;
        this.source = source;
        this.audience = audience;
        this.table = table;
        this.tally = tally;
    }

    void crawl(ExecutorService threads, int window) throws IOException {
        table.addDirectory(0, 0, SourcePath.ROOT);
        Deque<Future<Boolean>> running = new ArrayDeque<>();
        for (int depth = 0, numbered = -1; numbered < nextNumber; depth++) {
            numbered = nextNumber;
            int below = depth + 1;
            table.forEachDirectory(depth, directory -> {
                int number = nextNumber++;
                running.add(threads.submit(() -> visit(directory, number, below)));
                if (running.size() >= window) {
                    Threads.await(running.remove());
                }
            });
            while (!running.isEmpty()) {
                Threads.await(running.remove());
            }
        }
    }

    private boolean visit(Member directory, int number, int below) throws IOException {
        SourcePath path = directory.path();
        try {
            Attributes attributes = source.stat(path, true);
            if (!attributes.isDirectory()) {
                return leaveOut(directory, Reason.CHANGED);
            }
            try (SourceFile opened = source.open(path)) {
                if (!path.isRoot() && audience.access(attributes, opened) == Audience.Access.RESTRICTED) {
                    return leaveOut(directory, Reason.RESTRICTED);
                }
            }
            // A listing without a version is never trusted, but the files in it still can be.
            Attributes version = Reader.awaitSettled(attributes, clock) ? attributes : Attributes.NONE;
            source.list(path, (name, type, inode) -> add(number, path.child(name), type, below));
            table.addMember(new Member(number, path, attributes));
            table.addEntry(PackEntry.withoutData(number, Kind.SELF, path.name(), version, directory.directory()));
            if (!path.isRoot()) {
                table.addEntry(PackEntry.withoutData(
                        directory.directory(), Kind.SUBDIRECTORY, path.name(), attributes, number));
            }
            tally.directories.increment();
            return true;
        } catch (ErrnoException e) {
            if (path.isRoot()) {
                throw new Failure("cannot list " + source.location(), e);
            }
            return leaveOut(directory, Reader.reasonFor(e, source, path));
        }
    }

    private void add(int directory, SourcePath path, int type, int depth) throws IOException {
        if (type == Attributes.DIRECTORY || (type == 0 && isDirectory(path))) {
            table.addDirectory(depth, directory, path);
        } else {
            table.addMember(new Member(directory, path, null));
            tally.found.increment();
        }
    }

    private boolean isDirectory(SourcePath path) throws IOException {
        try {
            return source.stat(path, false).isDirectory();
        } catch (ErrnoException e) {
            return false; // the reader meets the same error, and deals with it
        }
    }

    private boolean leaveOut(Member directory, Reason reason) throws IOException {
        tally.leaveOut(reason, directory.path());
        table.addEntry(PackEntry.withoutData(
                directory.directory(), Kind.NAME_ONLY, directory.path().name(), Attributes.NONE, 0));
        return false;
    }
}
