package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Credentials;
import io.balefs.sys.Fd;
import io.balefs.sys.IoAction;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.WriteCalls;
import io.balefs.util.Cleanup;
import io.balefs.util.SparseOutput;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import org.apache.commons.io.output.ProxyOutputStream;
import org.jspecify.annotations.Nullable;

/**
 * One packer's private directory inside a pack directory, {@code work-ID}. Files are written here, and are moved into
 * the pack directory once they are safe on disk. When it is closed, or the process is told to stop, only the resume log
 * and the shards that the log names stay, for the next run to resume from.
 *
 * <p>One thread writes through it, but a signal makes the JVM's shutdown hook clean it up at any moment. So every step
 * that adds a file holds this object's lock and first checks that the cleanup has not run.
 */
public final class WorkDirectory implements AutoCloseable {
    private final PackDirectory directory;
    private final boolean createdPackDirectory;
    private final PackPermissions permissions;
    private final String generation;
    private long startedAtMillis;
    private final Name own;
    private final Thread heartbeat;

    /** Runs {@link #cleanUp} once. It is set by {@link #open}, and must not be closed while this object is locked. */
    private @Nullable Cleanup cleanup;

    @GuardedBy("this")
    private final Set<Fd> openFiles = new HashSet<>();

    /** Files that have been moved into the pack directory, and that no resume log or manifest names yet. */
    @GuardedBy("this")
    private final List<Manifest.Part> installed = new ArrayList<>();

    @GuardedBy("this")
    private boolean cleanedUp;

    @GuardedBy("this")
    private boolean resumable;

    @GuardedBy("this")
    private long writtenBytes;

    private WorkDirectory(
            PackDirectory directory,
            boolean createdPackDirectory,
            PackPermissions permissions,
            String generation,
            long startedAtMillis,
            Thread heartbeat) {
        this.directory = directory;
        this.createdPackDirectory = createdPackDirectory;
        this.permissions = permissions;
        this.generation = generation;
        this.startedAtMillis = startedAtMillis;
        this.own = Name.of(name(generation, "work", ""));
        this.heartbeat = heartbeat;
    }

    /**
     * Creates the pack directory if it is missing, gives it its permissions, and makes a work directory in it.
     *
     * @param otherOwner a user besides this process's who may own the pack directory
     */
    public static WorkDirectory open(String packPath, int otherOwner, PackPermissions wanted, SourceMetrics metrics)
            throws IOException {
        long startedAtMillis = System.currentTimeMillis();
        LocalPaths.createDirectories(LocalPaths.parent(packPath), 0777);
        boolean created = Fd.CWD.mkdir(Name.of(packPath), 0700);
        PackDirectory directory = PackDirectory.open(packPath, metrics);
        try {
            directory.requireUsable(created, otherOwner);
            PackPermissions permissions = wanted.applyToPackDirectory(directory.fd());
            String generation = UUID.randomUUID().toString().replace("-", "");
            String own = name(generation, "work", "");
            directory.fd().mkdir(Name.of(own), 0700);
            Thread heartbeat = WorkOwner.claim(packPath + "/" + own);
            WorkDirectory work =
                    new WorkDirectory(directory, created, permissions, generation, startedAtMillis, heartbeat);
            work.cleanup = new Cleanup(work::cleanUp);
            return work;
        } catch (IOException | RuntimeException e) {
            directory.close();
            throw e;
        }
    }

    /** The pack directory, which is closed with this object. */
    public PackDirectory directory() {
        return directory;
    }

    /** The permissions that the pack directory has been given, which may be narrower than the ones that were wanted. */
    public PackPermissions permissions() {
        return permissions;
    }

    /** The generation of the pack that this packer is writing. */
    String generation() {
        return generation;
    }

    long startedAtMillis() {
        return startedAtMillis;
    }

    /** Records that the pack holds what was read from the source as early as this. */
    void backdate(long millis) {
        startedAtMillis = Math.min(startedAtMillis, millis);
    }

    /** A file name that carries the id of this generation. */
    public String name(String stem, String ending) {
        return name(generation, stem, ending);
    }

    private static String name(String generation, String stem, String ending) {
        return stem + "-" + generation.substring(0, 12) + ending;
    }

    private String pathOf(String name) {
        return directory.path() + "/" + own + "/" + name;
    }

    private synchronized void requireOpen() throws IOException {
        if (cleanedUp) {
            throw new InterruptedIOException("packing was stopped");
        }
    }

    /** Creates a file that the pack's audience may read. The caller writes it and then calls {@link #complete}. */
    synchronized Fd createFile(String name) throws IOException {
        requireOpen();
        Fd file = directory
                .source()
                .call(
                        Call.OPEN,
                        name,
                        Credentials.OWN,
                        () -> Fd.open(pathOf(name), Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL));
        openFiles.add(file);
        count(Call.CHANGE, file, () -> permissions.applyTo(file, false));
        return file;
    }

    /** Makes a file safe on disk, and closes it. */
    void complete(Fd file) throws IOException {
        count(Call.SYNC, file, () -> WriteCalls.commit(file));
        directory.source().metrics().addBytesWritten(file.stat().size());
        synchronized (this) {
            if (openFiles.remove(file)) {
                file.close();
            }
        }
    }

    /** Makes a call that counts as load on the shared filesystem. */
    private void count(Call kind, Object subject, IoAction call) throws IOException {
        directory.source().run(kind, subject, Credentials.OWN, call);
    }

    /** As {@link #createFile}; closing the stream completes the file. */
    public OutputStream create(String name) throws IOException {
        Fd file = createFile(name);
        SparseOutput sparse = new SparseOutput(file);
        return new ProxyOutputStream(sparse) {
            @Override
            public void close() throws IOException {
                sparse.close();
                complete(file);
            }
        };
    }

    /** Moves complete files into the pack directory. Nothing refers to them yet, so the cleanup still removes them. */
    public synchronized void install(List<Manifest.Part> parts) throws IOException {
        requireOpen();
        for (Manifest.Part part : parts) {
            count(
                    Call.CHANGE,
                    part.name(),
                    () -> directory.fd().rename(Name.of(own + "/" + part.name()), Name.of(part.name())));
            installed.add(part);
            writtenBytes += part.sizeBytes();
        }
    }

    /**
     * Gives a complete file of the resume log its name. Later runs then read it, and the installed files stay for them.
     */
    synchronized void keepResumeLog(String draft, String name) throws IOException {
        requireOpen();
        count(Call.CHANGE, name, () -> Fd.CWD.rename(Name.of(pathOf(draft)), Name.of(pathOf(name))));
        resumable = true;
        installed.clear();
    }

    /** The size of all the files that have been installed. */
    public synchronized long writtenBytes() {
        return writtenBytes;
    }

    /** Ends a run that found nothing to publish, and so leaves nothing to resume. */
    synchronized void finishUnchanged() throws IOException {
        resumable = false;
        directory.removeTaskMarks();
        directory.removeAbandoned(own);
    }

    /**
     * Makes a manifest the current one.
     *
     * @throws PublishConflictException if {@code base} is no longer the current manifest, or a part has been pruned
     */
    public synchronized void publish(Manifest manifest, @Nullable Manifest base) throws IOException {
        requireOpen();
        directory.fd().mkdir(Name.of(own + "/next"), 0700);
        try (OutputStream out = create("next/" + Manifest.FILE)) {
            out.write(manifest.toJson());
        }
        Set<Name> present = new HashSet<>(directory.fd().names());
        if (!PackNames.generationId(directory.current()).equals(PackNames.generationId(base))
                || !manifest.parts().stream().allMatch(part -> present.contains(Name.of(part.name())))) {
            throw new PublishConflictException();
        }
        directory.fd().sync();
        if (base == null) {
            WriteCalls.syncDirectory(LocalPaths.parent(directory.path())); // the pack directory itself may be new
        } else {
            directory.startGracePeriod(base, manifest);
        }
        installed.clear(); // from here on, another packer may publish this manifest
        directory.claimAndPublish(own + "/next", manifest, base);
        resumable = false;
        directory.removeAbandoned(own);
    }

    /**
     * Removes everything that no later run can use. The pack directory goes too, if this run made it and it is empty.
     */
    private synchronized void cleanUp() throws IOException {
        cleanedUp = true;

        heartbeat.interrupt();
        for (Manifest.Part part : installed) {
            directory.fd().remove(Name.of(part.name()));
        }
        if (resumable && directory.source().exists(SourcePath.ROOT.child(own))) {
            try (Fd inside = directory.fd().openDirectory(own)) {
                for (Name name : inside.names()) {
                    if (!PackNames.isResumeLog(name)) {
                        inside.remove(name);
                    }
                }
            }
        } else {
            directory.fd().remove(own);
        }
        if (createdPackDirectory && directory.fd().names().isEmpty()) {
            Fd.CWD.unlink(Name.of(directory.path()), true);
        }
    }

    @Override
    public void close() throws IOException {
        synchronized (this) {
            openFiles.forEach(Fd::close);
            openFiles.clear();
        }
        try (directory) {
            requireNonNull(cleanup).close();
        }
    }
}
