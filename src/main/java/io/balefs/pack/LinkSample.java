package io.balefs.pack;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Dirents;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.function.BooleanSupplier;

/**
 * Some of a tree's symlinks, found at a fixed cost however large the tree is. The directories that have been listed
 * take turns in giving the next subdirectory to list, and then the next link. So the thousand folders of {@code train}
 * do not crowd out {@code val}, and the look goes deep as well as wide. One thread uses it.
 */
final class LinkSample {
    static final int MAX_DIRECTORIES = 32;
    static final int MAX_NAMES_PER_DIRECTORY = 1000;
    static final int MAX_LINKS = 200;

    /** For a filesystem whose listings do not give types. */
    private static final int MAX_STATS = 200;

    private static final int BATCH_BYTES = 32 << 10;

    private final PosixSource source;
    private final Deque<Deque<SourcePath>> subdirectories = new ArrayDeque<>();
    private final Deque<Deque<SourcePath>> links = new ArrayDeque<>();
    private int stats;
    private boolean complete = true;

    /** The first entries of a directory. {@code isWhole} says that there are no others. */
    record Start(List<Dirents.Dirent> entries, boolean isWhole) {
        static Start of(Fd parent, Name name) throws ErrnoException {
            List<Dirents.Dirent> entries = new ArrayList<>();
            try (Fd directory = parent.openDirectory(name);
                    Dirents listing = new Dirents(BATCH_BYTES)) {
                for (; listing.fill(directory); listing.advance()) {
                    Dirents.Dirent entry = listing.peek();
                    if (entry.name().isValid() && entries.size() == MAX_NAMES_PER_DIRECTORY) {
                        return new Start(entries, false);
                    } else if (entry.name().isValid()) {
                        entries.add(entry);
                    }
                }
            }
            return new Start(entries, true);
        }
    }

    /** Receives a link and what the link contains. */
    interface Visitor {
        void visit(SourcePath link, Name target) throws IOException;
    }

    private LinkSample(PosixSource source) {
        this.source = source;
    }

    /** Visits the sample, for as long as there is time. Returns whether the sample was all of the tree's links. */
    static boolean visit(PosixSource source, BooleanSupplier hasTime, Visitor visitor) throws IOException {
        LinkSample sample = new LinkSample(source);
        sample.list(SourcePath.ROOT);
        for (int listed = 1; listed < MAX_DIRECTORIES && !sample.subdirectories.isEmpty(); listed++) {
            if (!hasTime.getAsBoolean()) {
                break;
            }
            sample.list(takeTurn(sample.subdirectories));
        }
        for (int visited = 0; visited < MAX_LINKS && !sample.links.isEmpty(); visited++) {
            // However slow the source is, enough links are read to find a parent that they share.
            if (visited > LinkDestinations.FEW && !hasTime.getAsBoolean()) {
                break;
            }
            SourcePath link = takeTurn(sample.links);
            try {
                visitor.visit(link, new Name(source.readlink(link)));
            } catch (ErrnoException e) {
                sample.complete = false;
            }
        }
        return sample.complete && sample.subdirectories.isEmpty() && sample.links.isEmpty();
    }

    private static SourcePath takeTurn(Deque<Deque<SourcePath>> groups) {
        Deque<SourcePath> group = groups.remove();
        SourcePath path = group.remove();
        if (!group.isEmpty()) {
            groups.add(group);
        }
        return path;
    }

    private void list(SourcePath directory) throws IOException {
        Deque<SourcePath> newSubdirectories = new ArrayDeque<>();
        Deque<SourcePath> newLinks = new ArrayDeque<>();
        try {
            Start start = source.call(
                    Call.LIST,
                    directory,
                    Credentials.OWN,
                    () -> Start.of(source.root(), Name.of(directory.toString())));
            complete &= start.isWhole();
            for (Dirents.Dirent entry : start.entries()) {
                SourcePath path = directory.child(entry.name());
                int type = entry.type() != 0 ? entry.type() : typeOf(path);
                if (type == Attributes.DIRECTORY) {
                    newSubdirectories.add(path);
                } else if (type == Attributes.SYMLINK) {
                    newLinks.add(path);
                }
            }
        } catch (ErrnoException e) {
            complete &= e.isAbsent() || e.isDenied(); // a job could not read that directory either
        }
        if (!newSubdirectories.isEmpty()) {
            subdirectories.add(newSubdirectories);
        }
        if (!newLinks.isEmpty()) {
            links.add(newLinks);
        }
    }

    private int typeOf(SourcePath path) throws IOException {
        if (++stats > MAX_STATS) {
            complete = false;
            return 0;
        }
        return source.stat(path, false).type();
    }
}
