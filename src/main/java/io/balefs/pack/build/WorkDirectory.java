package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.EntryCalls;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.WriteCalls;
import io.balefs.util.Cleanup;
import io.balefs.util.SparseOutput;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One packer's private corner of a pack directory. Files are written here, and move out once they are safe on disk. When
 * it is closed, or the process is told to stop, only the ledgers stay, for the next run to resume from.
 */
public final class WorkDirectory implements AutoCloseable {
    private static final String OWNER = "owner";
    private static final long HEARTBEAT_SECONDS = 60;
    private static final long SILENT_SECONDS = 3600;

    public final PackDirectory directory;
    public final PackPermissions permissions;
    final String generation = UUID.randomUUID().toString().replace("-", "");
    final long startedAtMillis = System.currentTimeMillis();

    private final Name own = Name.of(name("work", ""));
    private final boolean created;
    private final Cleanup leaving = new Cleanup(this::leave);
    private final Thread heartbeat;

    // Guarded by this, since a signal may close it at any moment.
    private final Set<Fd> open = new HashSet<>();
    private final List<Manifest.Part> installed = new ArrayList<>();
    private boolean left;
    private boolean resumable;
    private long writtenBytes;

    /** {@code owner} is who else than this user may own the directory. */
    public WorkDirectory(String path, int owner, PackPermissions wanted, SourceMetrics metrics) throws IOException {
        LocalPaths.createDirectories(LocalPaths.parent(path), 0777);
        created = Fd.CWD.mkdir(Name.of(path), 0700);
        directory = new PackDirectory(path, metrics);
        int actual = directory.fd.stat().uid();
        // A server may map this user to another, so a directory made just now is ours whoever owns it.
        if (!created && actual != Host.uid() && actual != owner) {
            throw new UserError(path + " belongs to another user; choose another place with --packs");
        }
        if (!directory.fd.names().stream().allMatch(PackNames::isOwn) && !PackNames.isPack(directory.reader)) {
            throw new UserError(path + " holds files that are not a pack; give --packs a directory of its own");
        }
        directory.current(); // refuses a newer format before anything is changed
        permissions = wanted.establish(directory.fd);
        directory.fd.mkdir(own, 0700);
        FdStreams.publish(
                pathOf(OWNER),
                ByteStrings.encode(Host.name() + " " + ProcessHandle.current().pid()));
        heartbeat = Threads.start("balefs-heartbeat", this::beat);
    }

    private void beat() {
        try {
            while (true) {
                Threads.sleep(TimeUnit.SECONDS.toMillis(HEARTBEAT_SECONDS));
                try (Fd owner = Fd.open(pathOf(OWNER), Fd.O_RDONLY)) {
                    owner.touch();
                }
            }
        } catch (IOException e) {
            // It has been closed or swept away.
        }
    }

    /** Whether a packer may still be working there. One that is wrongly given up fails, and damages nothing. */
    static boolean isInUse(PackDirectory directory, Name workshop) {
        String path = directory.path + "/" + workshop + "/" + OWNER;
        try {
            boolean closed = !directory.reader.exists(SourcePath.of(workshop + "/" + OWNER));
            if (closed) {
                // It may also be just about to open.
                return directory.reader.exists(SourcePath.ROOT.child(workshop)) && isEmptyAndNew(directory, workshop);
            }
            List<String> owner = ByteStrings.split(FdStreams.readText(path), ' ');
            if (owner.size() == 2
                    && owner.get(0).equals(Host.name())
                    && owner.get(1).matches("\\d{1,9}")) {
                return Host.isRunning(Long.parseLong(owner.get(1)));
            }
            return ageSeconds(Fd.CWD.stat(Name.of(path), Fd.FORCE_SYNC, 0)) < SILENT_SECONDS;
        } catch (IOException e) {
            return true;
        }
    }

    private static boolean isEmptyAndNew(PackDirectory directory, Name workshop) throws IOException {
        try (Fd inside = directory.fd.openDirectory(workshop)) {
            return ageSeconds(inside.stat()) < HEARTBEAT_SECONDS
                    && inside.names().stream().noneMatch(ResumeLog::isLedger);
        }
    }

    private static long ageSeconds(Attributes file) {
        return System.currentTimeMillis() / 1000 - file.mtime();
    }

    /** A file name of this generation. */
    public String name(String stem, String ending) {
        return stem + "-" + generation.substring(0, 12) + ending;
    }

    private String pathOf(String name) {
        return directory.path + "/" + own + "/" + name;
    }

    private synchronized void requireOpen() throws IOException {
        if (left) {
            throw new InterruptedIOException("packing was stopped");
        }
    }

    /** Creates a file that the pack's audience may read. {@link #complete} ends it. */
    synchronized Fd createFile(String name) throws IOException {
        requireOpen();
        Fd file = Fd.open(pathOf(name), Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL);
        open.add(file);
        permissions.protect(file, false);
        return file;
    }

    void complete(Fd file) throws IOException {
        WriteCalls.commit(file);
        synchronized (this) {
            if (open.remove(file)) {
                file.close();
            }
        }
    }

    /** As {@link #createFile}; closing the stream completes the file. */
    public OutputStream create(String name) throws IOException {
        Fd file = createFile(name);
        SparseOutput sparse = new SparseOutput(file);
        return new org.apache.commons.io.output.ProxyOutputStream(sparse) {
            @Override
            public void close() throws IOException {
                sparse.close();
                complete(file);
            }
        };
    }

    /** Moves complete files into the pack directory. Nothing refers to them yet. */
    public synchronized void install(List<Manifest.Part> parts) throws IOException {
        requireOpen();
        for (Manifest.Part part : parts) {
            directory.fd.rename(Name.of(own + "/" + part.name()), Name.of(part.name()));
            installed.add(part);
            writtenBytes += part.sizeBytes();
        }
    }

    /** Gives a complete ledger its name, so that later runs read it and what has been installed stays for them. */
    synchronized void keep(String draft, String ledger) throws IOException {
        requireOpen();
        Fd.CWD.rename(Name.of(pathOf(draft)), Name.of(pathOf(ledger)));
        resumable = true;
        installed.clear();
    }

    public synchronized long writtenBytes() {
        return writtenBytes;
    }

    /** Gives files that an earlier run wrote the present audience. */
    void protect(List<Manifest.Part> parts) throws IOException {
        for (Manifest.Part part : parts) {
            try (Fd file = directory.fd.open(Name.of(part.name()), Fd.O_RDONLY | Fd.O_NOFOLLOW, 0)) {
                permissions.protect(file, false);
            }
        }
    }

    /** Closes files to all but their owner. */
    void conceal(List<Manifest.Part> parts) {
        for (Manifest.Part part : parts) {
            try {
                EntryCalls.chmod(directory.fd, Name.of(part.name()), 0600);
            } catch (ErrnoException e) {
                // It is gone already, or is another user's, and pruning is all that is left.
            }
        }
    }

    /** There is nothing to publish, so nothing to resume either. */
    synchronized void concludeUnchanged() throws IOException {
        resumable = false;
        directory.dismissTasks();
        directory.sweep(own);
    }

    /** Throws {@link PackDirectory.Overtaken} unless {@code base} is still the current manifest. */
    public synchronized void publish(Manifest manifest, @Nullable Manifest base) throws IOException {
        requireOpen();
        directory.fd.mkdir(Name.of(own + "/next"), 0700);
        try (OutputStream out = create("next/" + Manifest.FILE)) {
            out.write(manifest.toJson());
        }
        Set<Name> present = new HashSet<>(directory.fd.names());
        if (!PackNames.id(directory.current()).equals(PackNames.id(base))
                || !manifest.parts().stream().allMatch(part -> present.contains(Name.of(part.name())))) {
            throw new PackDirectory.Overtaken();
        }
        directory.fd.sync();
        if (base == null) {
            WriteCalls.syncDirectory(LocalPaths.parent(directory.path)); // the pack directory itself may be new
        }
        if (base != null) {
            directory.retire(base, manifest);
        }
        installed.clear(); // from here on, another packer may complete the swap
        directory.swapIn(own + "/next", manifest, base);
        resumable = false;
        directory.sweep(own);
    }

    private synchronized void leave() throws IOException {
        left = true;
        if (heartbeat == null) {
            return;
        }
        heartbeat.interrupt();
        for (Manifest.Part part : installed) {
            directory.fd.remove(Name.of(part.name()));
        }
        if (resumable && directory.reader.exists(SourcePath.ROOT.child(own))) {
            try (Fd inside = directory.fd.openDirectory(own)) {
                for (Name name : inside.names()) {
                    if (!ResumeLog.isLedger(name)) {
                        inside.remove(name);
                    }
                }
            }
        } else {
            directory.fd.remove(own);
        }
        if (created && directory.fd.names().isEmpty()) {
            Fd.CWD.unlink(Name.of(directory.path), true);
        }
    }

    @Override
    public synchronized void close() throws IOException {
        open.forEach(Fd::close);
        open.clear();
        try (directory) {
            leaving.close();
        }
    }
}
