package io.balefs.pack.build;

import io.balefs.pack.PackEntry;
import io.balefs.pack.PackEntry.Kind;
import io.balefs.pack.build.PackProgress.Reason;
import io.balefs.pack.build.ScratchDb.Member;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.util.UserError;
import java.io.IOException;

/** Lists the source's directories in parallel, a depth at a time, so that their numbers do not depend on timing. */
final class Crawler {
    private final PackContext context;
    private final PosixSource source;
    private final ScratchDb table;
    private int nextNumber;

    Crawler(PackContext context, ScratchDb table) {
        this.context = context;
        this.source = context.source();
        this.table = table;
    }

    void crawl() throws IOException {
        table.addDirectory(0, 0, SourcePath.ROOT);
        try (OrderedExecutor executor = new OrderedExecutor()) {
            for (int depth = 0, numbered = -1; numbered < nextNumber; depth++) {
                numbered = nextNumber;
                int below = depth + 1;
                table.forEachDirectory(depth, directory -> {
                    int number = nextNumber++;
                    executor.submit(() -> visit(directory, number, below));
                });
                executor.finish();
            }
        }
    }

    private boolean visit(Member directory, int number, int below) throws IOException {
        SourcePath path = directory.path();
        if (context.excludes(path)) {
            return leaveOut(directory, Reason.EXCLUDED);
        }
        try {
            Attributes attributes = source.stat(path, true);
            if (!attributes.isDirectory()) {
                return leaveOut(directory, Reason.CHANGED);
            }
            try (SourceFile opened = source.open(path)) {
                if (!path.isRoot()
                        && context.permissions().access(attributes, opened) == PackPermissions.Access.RESTRICTED) {
                    return leaveOut(directory, Reason.RESTRICTED);
                }
            }
            // A listing without a version is never trusted, but the files in it still can be.
            Attributes version = MemberLoader.awaitSettled(attributes, context.clock()) ? attributes : Attributes.NONE;
            source.list(path, (name, type, inode) -> add(number, path.child(name), type, below));
            table.addMember(new Member(number, path, attributes, 0));
            table.addEntry(PackEntry.withoutData(number, Kind.SELF, path.name(), version, directory.directory()));
            if (!path.isRoot()) {
                table.addEntry(PackEntry.withoutData(
                        directory.directory(), Kind.SUBDIRECTORY, path.name(), attributes, number));
            }
            context.progress().directories.increment();
            return true;
        } catch (ErrnoException e) {
            if (path.isRoot()) {
                throw new UserError("cannot list " + source.location(), e);
            }
            return leaveOut(directory, MemberLoader.reasonFor(e, source, path));
        }
    }

    private void add(int directory, SourcePath path, int type, int depth) throws IOException {
        if (type == Attributes.DIRECTORY || (type == 0 && isDirectory(path))) {
            table.addDirectory(depth, directory, path);
        } else {
            table.addMember(new Member(directory, path, null, 0));
            context.progress().found.increment();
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
        context.leaveOut(reason, directory.path());
        table.addEntry(PackEntry.withoutData(
                directory.directory(), Kind.NAME_ONLY, directory.path().name(), Attributes.NONE, 0));
        return false;
    }
}
