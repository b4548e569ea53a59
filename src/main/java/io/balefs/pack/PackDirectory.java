package io.balefs.pack;

import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.source.Traffic;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.regex.Pattern;

/**
 * The place a pack is being written to. New files carry a suffix until they are all there; then the manifest is swapped
 * in by rename, and the files of the pack before are removed.
 */
final class PackDirectory implements AutoCloseable {
    private static final String UNFINISHED = ".part";
    private static final Pattern OWN_NAME = Pattern.compile("(shard|index|manifest)-[0-9a-f]{12}[-.].*|lost\\+found");

    private final String path;
    private final Fd directory;
    private final boolean created;
    private final Audience audience;
    private final String generation = UUID.randomUUID().toString().replace("-", "");

    // Guarded by this, since a signal may close it at any moment.
    private final List<String> written = new ArrayList<>();
    private boolean finished;

    PackDirectory(Source source, String path) throws IOException {
        this.path = path;
        LocalPaths.createDirectories(LocalPaths.parent(path), 0777);
        created = Fd.CWD.mkdir(Name.of(path), 0700);
        directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY);
        try {
            int owner = directory.stat().uid();
            // A server may map this user to another, so a directory made just now is ours whoever owns it.
            if (!created
                    && owner != Host.uid()
                    && owner != source.stat(SourcePath.ROOT, false).uid()) {
                throw new Failure(path + " belongs to another user; choose another place with --packs");
            }
            List<Name> names = directory.names();
            if (!names.contains(Manifest.FILE)
                    && !names.stream()
                            .allMatch(name -> OWN_NAME.matcher(name.toString()).matches())) {
                throw new Failure(path + " holds files that are not a pack; give --packs a directory of its own");
            }
            audience = Audience.establish(source, directory, path);
        } catch (IOException e) {
            directory.close();
            throw e;
        }
    }

    String generation() {
        return generation;
    }

    Audience audience() {
        return audience;
    }

    /** A file name of this generation. */
    String name(String stem, String ending) {
        return stem + "-" + generation.substring(0, 12) + ending;
    }

    /** Creates a file that takes this name when the pack is published. */
    synchronized Fd create(String name) throws IOException {
        if (finished) {
            throw new InterruptedIOException("packing was stopped");
        }
        Fd file = directory.open(Name.of(name + UNFINISHED), Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL, 0600);
        written.add(name);
        try {
            audience.protect(file, false);
        } catch (ErrnoException e) {
            file.close();
            throw e;
        }
        return file;
    }

    synchronized void publish(Manifest manifest, Traffic traffic) throws IOException {
        String staged = name("manifest", ".json");
        try (Fd file = create(staged)) {
            manifest.write(new BufferedOutputStream(FdStreams.output(file)));
            file.sync();
        }
        List<Manifest.Part> superseded = currentParts(traffic);
        for (String name : written) {
            directory.rename(Name.of(name + UNFINISHED), Name.of(name));
        }
        directory.rename(Name.of(staged), Manifest.FILE);
        finished = true;
        written.clear();
        directory.sync();
        // They may hold files that have since been deleted or made private.
        for (Manifest.Part part : superseded) {
            if (OWN_NAME.matcher(part.name()).matches()) {
                directory.remove(Name.of(part.name()));
            }
        }
    }

    private List<Manifest.Part> currentParts(Traffic traffic) {
        try (Source pack = Source.open(path, traffic)) {
            return Manifest.read(pack).parts();
        } catch (IOException e) {
            return List.of(); // no pack yet, or one whose files cannot be told
        }
    }

    /** Removes whatever has not been published. */
    synchronized void abandon() throws IOException {
        if (finished) {
            return;
        }
        finished = true;
        for (String name : written) {
            directory.remove(Name.of(name + UNFINISHED));
            directory.remove(Name.of(name));
        }
        if (created && directory.names().isEmpty()) {
            Fd.CWD.remove(Name.of(path));
        }
    }

    @Override
    public void close() throws IOException {
        try {
            abandon();
        } finally {
            directory.close();
        }
    }
}
