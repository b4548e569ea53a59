package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackNames;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * A pack directory that may be changed, by several packers at once and without locks.
 *
 * <p>To publish, a packer renames a directory that holds its manifest to {@code next-BASE}, after the generation that it
 * built on. Only one can, since a rename does not replace a directory that has something in it. If the base is still
 * current, it moves the manifest into place. Anyone else starts again from the new pack.
 */
public final class PackDirectory implements AutoCloseable {
    private static final long ABANDONED_CLAIM_MILLIS = 3000;

    public final String path;
    public final Fd fd;
    final PosixSource reader;

    /** Another packer published first. */
    static final class Overtaken extends IOException {
        Overtaken() {
            super("other packers kept publishing first");
        }
    }

    public PackDirectory(String path, SourceMetrics metrics) throws IOException {
        this.path = path;
        reader = PosixSource.open(path, metrics);
        fd = reader.root();
    }

    /** The current manifest; null if there is none, or it is damaged. */
    public @Nullable Manifest current() throws IOException {
        try {
            reader.stat(SourcePath.ROOT.child(Manifest.FILE), true);
            return Manifest.read(reader);
        } catch (PackFormatException.Newer e) {
            throw new UserError("cannot change the pack " + path, e);
        } catch (PackFormatException e) {
            return null;
        } catch (ErrnoException e) {
            if (e.isAbsent()) {
                return null;
            }
            throw e;
        }
    }

    public List<Name> names(Pattern kind) throws IOException {
        return fd.names().stream()
                .filter(name -> kind.matcher(name.toString()).matches())
                .sorted(Comparator.comparing(Name::toString))
                .toList();
    }

    /** Makes the manifest in a directory of the caller's the current one, unless that is no longer {@code base}. */
    void swapIn(String staged, Manifest manifest, @Nullable Manifest base) throws IOException {
        Name claim = Name.of("next-" + PackNames.id(base));
        try {
            fd.rename(Name.of(staged), claim);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ENOTEMPTY) && !e.is(Errno.EEXIST)) {
                throw e;
            }
            // Its packer needs only a moment. If it has died, what it left is whole, and is published for it.
            Threads.sleep(ABANDONED_CLAIM_MILLIS);
        }
        if (PackNames.id(current()).equals(PackNames.id(base))) {
            try {
                fd.rename(Name.of(claim + "/" + Manifest.FILE), Manifest.FILE);
                fd.sync();
            } catch (ErrnoException e) {
                if (!e.isAbsent()) {
                    throw e;
                }
            }
        }
        if (!PackNames.id(current()).equals(PackNames.id(manifest))) {
            throw new Overtaken();
        }
    }

    /** Removes what ended packers left, other than shards. Returns whether any other packer is at work. */
    boolean sweep(@Nullable Name own) throws IOException {
        String current = PackNames.id(current());
        for (Name name : names(PackNames.MEETING)) {
            if (!name.toString().contains(current)) {
                removeIfPermitted(name);
            }
        }
        for (Name name : names(PackNames.WORK)) {
            if (!name.equals(own) && !WorkDirectory.isInUse(this, name)) {
                removeIfPermitted(name);
            }
        }
        return names(PackNames.WORK).stream().anyMatch(name -> !name.equals(own) && WorkDirectory.isInUse(this, name));
    }

    /** Removes the marks of tasks whose launch has found nothing to publish. */
    void dismissTasks() throws IOException {
        for (Name name : names(PackNames.MEETING)) {
            if (name.toString().startsWith("tasks-")) {
                removeIfPermitted(name);
            }
        }
    }

    private void removeIfPermitted(Name name) throws IOException {
        try {
            fd.remove(name);
        } catch (ErrnoException e) {
            if (!e.isDenied() && !e.is(Errno.ENOTEMPTY)) {
                throw e;
            }
        }
    }

    /** Starts the grace period of the files that a new manifest no longer names. */
    void retire(Manifest old, Manifest current) {
        Set<Manifest.Part> kept = new HashSet<>(current.parts());
        for (Manifest.Part part : old.parts()) {
            try (Fd file = kept.contains(part) ? null : fd.open(Name.of(part.name()), Fd.O_RDONLY | Fd.O_NOFOLLOW, 0)) {
                if (file != null) {
                    file.touch();
                }
            } catch (ErrnoException e) {
                // It is gone already, or is another user's, who can prune it.
            }
        }
    }

    /** Of these files, those that no manifest has named for the grace period. */
    List<Manifest.Part> unreferenced(List<Name> candidates, Duration grace) throws IOException {
        Manifest current = current();
        if (current == null) {
            return List.of();
        }
        Set<String> named = current.parts().stream().map(Manifest.Part::name).collect(Collectors.toSet());
        List<Manifest.Part> old = new ArrayList<>();
        for (Name name : candidates) {
            if (!named.contains(name.toString()) && reader.exists(SourcePath.ROOT.child(name))) {
                Attributes file = fd.stat(name, Fd.NOFOLLOW, 0);
                if (grace.isZero()
                        || System.currentTimeMillis() - 1000 * Math.max(file.mtime(), file.ctime())
                                > grace.toMillis()) {
                    old.add(new Manifest.Part(name.toString(), file.size()));
                }
            }
        }
        return old;
    }

    /** Deletes unreferenced files and returns them; null if another packer is at work, who may be using any of them. */
    @Nullable
    List<Manifest.Part> prune(Duration grace) throws IOException {
        List<Name> candidates = names(PackNames.PART);
        // Whoever made one of those was at work by now, and has published by the time that it no longer is.
        if (sweep(null) || !names(PackNames.MEETING).isEmpty()) {
            return null;
        }
        List<Manifest.Part> doomed = unreferenced(candidates, grace);
        for (Manifest.Part part : doomed) {
            fd.remove(Name.of(part.name()));
        }
        return doomed;
    }

    @Override
    public void close() {
        reader.close();
    }
}
