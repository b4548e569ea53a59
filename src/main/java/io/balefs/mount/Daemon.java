package io.balefs.mount;

import static java.util.Objects.requireNonNull;

import io.balefs.cli.common.Console;
import io.balefs.cli.mount.ExperimentOptions;
import io.balefs.cli.mount.MountOptions;
import io.balefs.cli.mount.ResumeCommand;
import io.balefs.cli.mount.RunCommand;
import io.balefs.control.ControlServer;
import io.balefs.control.PrometheusMetrics;
import io.balefs.fuse.KernelMountOptions;
import io.balefs.fuse.Mounter;
import io.balefs.fuse.Transport;
import io.balefs.fuse.kernel.KernelTransport;
import io.balefs.fuse.kernel.Notifier;
import io.balefs.fuse.kernel.RequestJournal;
import io.balefs.fuse.libfuse.JnrFuseTransport;
import io.balefs.measure.experiment.Recorder;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.Cleanup;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.vfs.ReadOnlyVfs;
import io.balefs.writable.WritableVfs;
import java.io.Closeable;
import java.io.IOException;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/** One process's time of serving a mount. Closing it, or a signal, unmounts. */
public final class Daemon implements AutoCloseable {
    private final FilesystemStack session;
    private final MountOptions options;
    private final @Nullable Recorder recorder;
    private final Cleanup shutdown = new Cleanup(this::shutDown);
    private final Deque<Closeable> services = new ConcurrentLinkedDeque<>();
    private final Semaphore jobStarted = new Semaphore(0);
    private final FutureTask<Boolean> job = new FutureTask<>(this::endWithTheJob, true);
    private volatile String mountPoint = "";

    /** The mount's device number, for as long as it is known to be this mount's. */
    private volatile String device = "";

    private volatile @Nullable Transport transport;
    private volatile @Nullable WritableVfs writable;

    /** Takes over the session. The recorder is for a job that is part of an experiment. */
    public Daemon(FilesystemStack session, MountOptions options, @Nullable Recorder recorder) {
        this.recorder = recorder;
        this.session = session;
        this.options = options;
    }

    public KernelMountOptions terms(boolean inNamespace) {
        // In a user namespace other owners show as nobody, so the kernel would refuse what a group allows.
        // Whether a write is allowed is for the source to say.
        return new KernelMountOptions(
                options.allowOther,
                !inNamespace && !options.writable && session.vfs.kernelCanCheckPermissions(),
                options.writable);
    }

    /** Mounts in this process's own namespace. */
    public void mount(String path) throws IOException {
        String source = session.source.location();
        if (options.transport == MountOptions.TransportKind.KERNEL) {
            Fd connection = Mounter.mount(source, path, terms(false));
            adopt(connection, PathArguments.mountAt(path));
        } else {
            transport = JnrFuseTransport.mount(new ReadOnlyVfs(session.vfs), source, path, session.warnings);
            identify(PathArguments.mountAt(path));
        }
    }

    /** Serves a mount that has just been made. */
    public void adopt(Fd connection, MountEntry mount) throws IOException {
        NativeSupervisor.Kept.CONNECTION.keep(connection);
        NativeSupervisor.Kept.SOURCE.keep(session.source.root());
        if (session.slot != null) {
            NativeSupervisor.Kept.SLOT_LOCK.keep(session.slot.lock());
        }
        identify(mount);
        serve(connection, mountPoint, device, true);
    }

    private void serve(Fd kernel, String path, String number, boolean newMount) throws IOException {
        Threads.startTimer();
        KernelTransport.Connection connection =
                new KernelTransport.Connection(kernel, number, new RequestJournal(NativeSupervisor.MEMORY));
        if (!options.writable) {
            ReadOnlyVfs vfs = new ReadOnlyVfs(session.vfs, NativeSupervisor.MEMORY, RequestJournal.BYTES, newMount);
            transport = KernelTransport.start(connection, vfs, session.warnings);
            return;
        }
        boolean inUserNamespace = NativeSupervisor.servesAJob() && Host.uid() != 0 && path.equals(session.source.location());
        Notifier notifier = new Notifier(connection, session.warnings);
        WritableVfs vfs = new WritableVfs(
                session.source,
                session.vfs,
                new WritableVfs.Options(
                        NativeSupervisor.MEMORY, RequestJournal.BYTES, options.ttl, options.freshness, inUserNamespace),
                notifier,
                notifier);
        services.push(vfs::close);
        writable = vfs;
        transport = KernelTransport.start(connection, vfs, session.warnings);
    }

    private void identify(MountEntry mount) throws IOException {
        mountPoint = mount.mountPoint();
        device = mount.device();
        nameSuccessor();
    }

    /** Tells the supervisor with which arguments to start the next daemon. */
    public void nameSuccessor() throws IOException {
        NativeSupervisor.nameSuccessor(mountPoint, ResumeCommand.arguments(session, options, mountPoint, device, recorder));
    }

    /** Carries on from a predecessor. */
    public void resume(String path, String number) throws IOException {
        serve(NativeSupervisor.Kept.CONNECTION.inherited(), path, number, false);
        mountPoint = path;
        device = number;
    }

    /** Opens the control socket and the metrics, and tells the supervisor. */
    public void announce() throws IOException {
        ControlHandler controls = new ControlHandler(session, options, mountPoint, requireNonNull(transport), writable);
        services.push(ControlServer.start(device, controls)::close);
        try {
            if (options.metrics != null) {
                services.push(PrometheusMetrics.serve(options.metrics, controls::status));
            }
        } catch (UserError e) {
            // A port that is taken must not cost a running job its mount, nor the second job on a node its own.
            if (NativeSupervisor.restarts() == 0 && !NativeSupervisor.servesAJob()) {
                throw e;
            }
            session.warnings.warn("metrics", String.valueOf(e.getMessage()));
        }
        // The job may take every thread that is left, so the daemon's last essential ones start before it does.
        if (NativeSupervisor.servesAJob()) {
            Threads.start("balefs-job", job);
        }
        NativeSupervisor.serving(this::isAnswering, session.warnings);
    }

    /**
     * Requests may wait for the source for any time, but not for anything else. On a writable mount they also wait for
     * locks, and a restart would fail its writers, so there it is enough that new requests are taken.
     */
    private boolean isAnswering() {
        Transport serving = requireNonNull(transport);
        return serving.hasTakenRequests()
                && (options.writable
                        || serving.hasAnsweredWaitingRequests()
                        || session.source.metrics().isBusy());
    }

    /** Returns when the mount has gone. When a job ends first, so does the process. */
    public void await() throws IOException {
        Host.leaveWorkingDirectory();
        jobStarted.release();
        requireNonNull(transport).addOptionalThreads();
        requireNonNull(transport).awaitUnmount();
        device = ""; // the number may already belong to a new mount
        if (recorder != null) {
            Threads.await(job);
        }
    }

    private void endWithTheJob() {
        jobStarted.acquireUninterruptibly();
        try (shutdown) {
            ExperimentOptions.awaitJob(
                    recorder, () -> StorageProbe.ofMount(ControlHandler.sourceLoad(session.source.metrics(), false)));
        } catch (IOException e) {
            Console.error(String.valueOf(e.getMessage()));
        }
        Host.exit(0);
    }

    private void shutDown() throws IOException {
        try (session) {
            if (!device.isEmpty()
                    && MountEntry.at(mountPoint)
                            .filter(mount -> mount.device().equals(device))
                            .isPresent()) {
                Mounter.unmount(mountPoint, true);
            }
            if (NativeSupervisor.servesAJob() && LocalPaths.name(mountPoint).startsWith(RunCommand.MOUNT_POINT_PREFIX)) {
                Fd.CWD.unlink(Name.of(mountPoint), true);
            }
            for (Closeable service; (service = services.poll()) != null; ) {
                service.close();
            }
        }
    }

    @Override
    public void close() throws IOException {
        shutdown.close();
    }
}
