package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackReader;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.EntryCalls;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * An open pack directory that several packers may change at once, without locks.
 *
 * <p>A packer's <em>base</em> is the manifest that was current when it began. To publish, the packer renames a
 * directory that holds its new manifest to {@code next-ID}, with the id of its base. Only one packer can make this
 * claim, because a rename does not replace a directory that has something in it. If the base is still current, the
 * claimed manifest is then moved into place. Every other packer starts again from the new pack.
 */
public final class PackDirectory implements AutoCloseable {
    private static final long ABANDONED_CLAIM_MILLIS = 3000;

    private final String path;
    private final PosixSource source;
    private final Fd fd;

    private PackDirectory(String path, PosixSource source) {
        this.path = path;
        this.source = source;
        this.fd = source.root();
    }

    static PackDirectory open(String path, SourceMetrics metrics) throws IOException {
        return new PackDirectory(path, PosixSource.open(path, metrics));
    }

    public static @Nullable PackDirectory openIfExists(String path, SourceMetrics metrics) throws IOException {
        return LocalPaths.exists(path) ? open(path, metrics) : null;
    }

    String path() {
        return path;
    }

    Fd fd() {
        return fd;
    }

    /** The directory, for reading the files in it. */
    PosixSource source() {
        return source;
    }

    public PackReader reader(Manifest manifest, OpenFileCache openFiles) {
        return new PackReader(source, manifest, openFiles, PackReader.Use.ONCE);
    }

    /** The current manifest; null if there is none, or it is damaged. */
    public @Nullable Manifest current() throws IOException {
        try {
            source.stat(SourcePath.ROOT.child(Manifest.FILE), true);
            return Manifest.read(source);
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

    /** See {@link PackNames#hasShardsAndNoPacker}. */
    public boolean hasShardsAndNoPacker() throws IOException {
        return PackNames.hasShardsAndNoPacker(source);
    }

    /** The names of one kind of {@link PackNames}, sorted. */
    List<Name> names(Pattern kind) throws IOException {
        return fd.names().stream()
                .filter(name -> kind.matcher(name.toString()).matches())
                .sorted(Comparator.comparing(Name::toString))
                .toList();
    }

    /**
     * Makes a manifest the current one, unless the current one is no longer {@code base}.
     *
     * @param prepared the path, within the pack directory, of a directory that holds the manifest
     */
    void claimAndPublish(String prepared, Manifest manifest, @Nullable Manifest base) throws IOException {
        Name claim = Name.of("next-" + PackNames.generationId(base));
        try {
            fd.rename(Name.of(prepared), claim);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ENOTEMPTY) && !e.is(Errno.EEXIST)) {
                throw e;
            }
            // Another packer holds the claim, and needs only a moment. If that packer has died, the pack that it
            // prepared is complete, and the code below publishes it.
            Threads.sleep(ABANDONED_CLAIM_MILLIS);
        }
        if (PackNames.generationId(current()).equals(PackNames.generationId(base))) {
            try {
                fd.rename(Name.of(claim + "/" + Manifest.FILE), Manifest.FILE);
                fd.sync();
            } catch (ErrnoException e) {
                if (!e.isAbsent()) {
                    throw e;
                }
            }
        }
        if (!PackNames.generationId(current()).equals(PackNames.generationId(manifest))) {
            throw new PublishConflictException();
        }
    }

    /**
     * Removes the work directories of packers that have ended, and the coordination directories of earlier generations.
     * Shards stay. Returns whether any packer other than the owner of {@code own} is at work.
     */
    boolean removeAbandoned(@Nullable Name own) throws IOException {
        String current = PackNames.generationId(current());
        for (Name name : names(PackNames.COORDINATION)) {
            if (!name.toString().contains(current)) {
                removeIfPermitted(name);
            }
        }
        for (Name name : names(PackNames.WORK)) {
            if (!name.equals(own) && !WorkOwner.isInUse(source, path, name)) {
                removeIfPermitted(name);
            }
        }
        return names(PackNames.WORK).stream()
                .anyMatch(name -> !name.equals(own) && WorkOwner.isInUse(source, path, name));
    }

    /** Gives back the space of the work that packers have left for a later run to resume. */
    public void discardUnpublished() throws IOException {
        for (Name work : names(PackNames.WORK)) {
            if (!WorkOwner.isInUse(source, path, work)) {
                Manifest current = current();
                Set<String> named = new HashSet<>();
                if (current != null) {
                    current.parts().forEach(part -> named.add(part.name()));
                }
                String id = work.toString().substring("work".length());
                for (Name part : names(PackNames.PART)) {
                    if (part.toString().contains(id) && !named.contains(part.toString())) {
                        removeIfPermitted(part);
                    }
                }
                removeIfPermitted(work);
            }
        }
    }

    /** Throws unless a packer may write here. {@code otherOwner} may own the directory, besides this process's user. */
    void requireUsable(boolean created, int otherOwner) throws IOException {
        int owner = fd.stat().uid();
        // A server may map this user to another, so a directory that was made just now is usable whoever owns it.
        if (!created && owner != Host.uid() && owner != otherOwner) {
            throw new UserError(path + " belongs to another user; choose another place with --packs");
        }
        if (!fd.names().stream().allMatch(PackNames::belongsInPack) && !PackNames.isPack(source)) {
            throw new UserError(path + " holds files that are not a pack; give --packs a directory of its own");
        }
        current(); // refuses a newer format before anything is changed
    }

    /** Gives files that an earlier run wrote the permissions of this run's audience. */
    void applyPermissions(List<Manifest.Part> parts, PackPermissions permissions) throws IOException {
        for (Manifest.Part part : parts) {
            try (Fd file = fd.open(Name.of(part.name()), Fd.O_RDONLY | Fd.O_NOFOLLOW, 0)) {
                permissions.applyTo(file, false);
            }
        }
    }

    /** Takes away everyone's access to these files of the pack directory, except their owner's. */
    void makePrivate(List<Manifest.Part> parts) {
        for (Manifest.Part part : parts) {
            try {
                EntryCalls.chmod(fd, Name.of(part.name()), 0600);
            } catch (ErrnoException e) {
                // The file is gone already, or it is another user's, and then only pruning can hide it.
            }
        }
    }

    /** Removes the marks of a job's finished tasks, after the job has found nothing to publish. */
    void removeTaskMarks() throws IOException {
        for (Name name : names(PackNames.COORDINATION)) {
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

    /** Touches the files that a new manifest no longer names. {@code Pruner} counts their grace period from then. */
    void startGracePeriod(Manifest old, Manifest current) {
        Set<Manifest.Part> kept = new HashSet<>(current.parts());
        for (Manifest.Part part : old.parts()) {
            try (Fd file = kept.contains(part) ? null : fd.open(Name.of(part.name()), Fd.O_RDONLY | Fd.O_NOFOLLOW, 0)) {
                if (file != null) {
                    file.touch();
                }
            } catch (ErrnoException e) {
                // The file is gone already, or is another user's, who can prune it.
            }
        }
    }

    @Override
    public void close() {
        source.close();
    }
}
