package io.balefs.mount;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cluster.ClusterMember;
import io.balefs.control.GpuSource;
import io.balefs.control.MetricsPorts;
import io.balefs.db.RocksStore;
import io.balefs.mount.supervisor.Supervisor;
import io.balefs.mount.supervisor.Supervisor.Role;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.util.Cleanup;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Serves any number of mounts in one process. The daemon owns what its mounts share, and keeps its {@link Supervisor}
 * told of them, so that a successor can take them all over. Any thread may call.
 *
 * <p>A mount leaves the daemon when the kernel lets go of it, whether through {@link Mount#close} or an unmount from
 * outside. If the process is told to stop, all mounts are detached.
 */
public final class Daemon implements AutoCloseable {
    private final Supervisor supervisor;
    private final SharedResources shared;
    private final MetricsPorts metricsPorts;
    private final Cleanup onStop = new Cleanup(this::closeForExit);
    private final AtomicInteger nextMountId = new AtomicInteger();
    private final AtomicBoolean reportedServing = new AtomicBoolean();

    /** Every mount that has been opened and has not left. */
    private final List<Mount> opened = new CopyOnWriteArrayList<>();

    /** The mounts that are connected to the kernel, which a successor has to take over. */
    private final List<Mount> serving = new CopyOnWriteArrayList<>();

    @GuardedBy("this")
    private SuccessorState.JobOutputs jobOutputs = SuccessorState.JobOutputs.NONE;

    @GuardedBy("this")
    private @Nullable IOException closeFailure;

    private Daemon(Supervisor supervisor, SharedResources shared, MetricsPorts metricsPorts) {
        this.supervisor = supervisor;
        this.shared = shared;
        this.metricsPorts = metricsPorts;
    }

    /** Loads RocksDB while the caller checks its arguments, so that the first mount does not wait for the library. */
    public static void loadLibrariesInBackground() {
        Threads.start("balefs-preload", RocksStore::loadLibrary);
    }

    /** {@code gpus} is called only if a mount has {@code --gpu-metrics}. */
    public static Daemon start(Supervisor supervisor, GpuSource.Opener gpus) {
        return new Daemon(supervisor, SharedResources.start(), new MetricsPorts(gpus));
    }

    /** Checks the spec and its paths, mounts, and returns once the mount is being served. */
    public Mount mount(MountSpec spec) throws IOException {
        spec.check();
        PosixSource source = PathArguments.openSource(spec.source(), false);
        String mountPoint;
        try {
            mountPoint =
                    MountPointChecks.check(spec.mountPoint(), source.location(), supervisor.filesNeededToRestart());
        } catch (IOException e) {
            source.close();
            throw e;
        }
        Mount mount = open(spec.withPaths(spec.source(), mountPoint), source);
        try {
            mount.mountAt(mountPoint);
            publish(mount, true);
        } catch (IOException | RuntimeException e) {
            try (mount) {
                throw e;
            } finally {
                remove(mount);
            }
        }
        reportServing();
        mount.addOptionalThreads();
        ClusterMember cluster = mount.stack().cluster();
        if (cluster != null) {
            cluster.awaitFirstJoin();
        }
        return mount;
    }

    /**
     * Prepares a mount that the caller will connect to the kernel and then {@link #publish}. The mount takes over the
     * source. The spec's mount point is a real path.
     */
    public Mount open(MountSpec spec, PosixSource source) throws IOException {
        MountSpec real;
        try {
            real = spec.withRealSource(source.location());
        } catch (UserError e) {
            source.close();
            throw e;
        }
        Mount mount = Mount.open(nextMountId.getAndIncrement(), real, source, null, shared, supervisor);
        opened.add(mount);
        return mount;
    }

    /**
     * Lets clients control a mount that has been connected to the kernel, and saves the mount for a successor.
     *
     * @param metricsAreEssential whether a metrics port that is taken is an error, and not just a warning
     */
    public void publish(Mount mount, boolean metricsAreEssential) throws IOException {
        startServices(mount, metricsAreEssential);
        saveState();
    }

    private void startServices(Mount mount, boolean metricsAreEssential) throws IOException {
        mount.startServices(
                this::restart, () -> serving.stream().map(Mount::mountPoint).toList());
        serveMetrics(mount, metricsAreEssential);
        serving.add(mount);
        Threads.start("balefs-mount", () -> closeWhenUnmounted(mount));
        mount.noteClosesWhenUnmounted();
    }

    private void serveMetrics(Mount mount, boolean essential) throws UserError {
        try {
            Optional<InetSocketAddress> address = mount.spec().get(MountOption.METRICS);
            if (address.isPresent()) {
                mount.addService(metricsPorts.serve(address.get(), mount::sample));
                if (mount.spec().get(MountOption.GPU_METRICS)) {
                    metricsPorts.addGpus(
                            address.get(),
                            problem -> mount.stack().warnings().warn("gpu_metrics", "--gpu-metrics: " + problem));
                }
            }
        } catch (UserError e) {
            if (essential) {
                throw e;
            }
            mount.stack().warnings().warn("metrics", String.valueOf(e.getMessage()));
        }
    }

    /**
     * Takes over every mount of a predecessor. If this fails, the caller must end the process without closing the daemon:
     * closing would unmount, and fail the requests in hand, whereas the supervisor can try again.
     *
     * @param inUserNamespace says of a mount whether it lies in a job's user namespace
     */
    public List<Mount> resume(SuccessorState state, Predicate<MountSpec> inUserNamespace) throws IOException {
        setJobOutputs(state.job());
        for (SuccessorState.SavedMount saved : state.mounts()) {
            int id = saved.id();
            nextMountId.accumulateAndGet(id + 1, Math::max);
            PosixSource source = PosixSource.inherit(
                    saved.spec().source(), supervisor.inherited(id, Role.SOURCE), new SourceMetrics());
            Mount mount = Mount.open(id, saved.spec(), source, saved, shared, supervisor);
            opened.add(mount);
            mount.resume(saved.device(), inUserNamespace.test(saved.spec()));
        }
        List<Mount> resumed = List.copyOf(opened);
        for (int id : supervisor.inheritedMounts()) {
            // The predecessor died between making this mount and saving its state, so nobody can serve the mount.
            if (resumed.stream().noneMatch(mount -> mount.id() == id)) {
                supervisor.abandonInherited(id);
            }
        }
        for (Mount mount : resumed) {
            startServices(mount, false); // a port that has been taken meanwhile must not cost the readers their mount
        }
        return resumed;
    }

    /** Says what a successor should write when the job ends. Call this before {@link #publish}. */
    public synchronized void setJobOutputs(SuccessorState.JobOutputs outputs) {
        jobOutputs = outputs;
    }

    /** Tells the supervisor that this daemon works. Call it once all essential threads have started. */
    public void reportServing() throws IOException {
        if (reportedServing.compareAndSet(false, true)) {
            supervisor.reportServing(this::isAnswering, this::warnEveryMount);
            // A successor saves its own state only now. Until now, the supervisor could have gone back to an earlier
            // release, which would not understand this release's state.
            if (supervisor.restarts() > 0) {
                saveState();
            }
        }
    }

    /** Starts the threads that only add speed, for the mounts that did not come from {@link #mount}. */
    public void addOptionalThreads() {
        serving.forEach(Mount::addOptionalThreads);
    }

    /** Returns when no mount is left. Throws if a mount that was unmounted from outside could not be closed. */
    public synchronized void awaitNoMounts() throws IOException {
        try {
            while (!serving.isEmpty()) {
                wait();
            }
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
        if (closeFailure != null) {
            throw closeFailure;
        }
    }

    private synchronized void saveState() throws IOException {
        List<SuccessorState.SavedMount> mounts = new ArrayList<>();
        for (Mount mount : serving) {
            mounts.add(mount.saved());
        }
        if (!mounts.isEmpty()) {
            supervisor.saveState(mounts.get(0).spec().mountPoint(), new SuccessorState(mounts, jobOutputs).toWords());
        }
    }

    /** Every mount is asked, because asking also starts a mount's next interval. */
    private boolean isAnswering() {
        boolean all = true;
        for (Mount mount : serving) {
            all &= mount.isAnswering();
        }
        return all;
    }

    private void warnEveryMount(String kind, String message) {
        serving.forEach(mount -> mount.stack().warnings().warn(kind, message));
    }

    private void restart(String launcher) throws UserError {
        for (Mount mount : serving) {
            mount.requireRestartable();
        }
        supervisor.restartWith(launcher);
    }

    private void closeWhenUnmounted(Mount mount) {
        try (mount) {
            mount.awaitUnmount();
        } catch (IOException e) {
            synchronized (this) {
                closeFailure = e;
            }
        } finally {
            remove(mount);
        }
    }

    private synchronized void remove(Mount mount) {
        opened.remove(mount);
        serving.remove(mount);
        try {
            // The state goes first, so that no successor is told of a mount whose descriptors have been closed.
            saveState();
            supervisor.removeMount(mount.id());
        } catch (IOException e) {
            // The supervisor has gone, so there will be no successor.
        }
        notifyAll();
    }

    /** Detaches every mount and saves its cache, without waiting for any request. The process must end next. */
    public void closeForExit() throws IOException {
        for (Mount mount : opened) {
            mount.closeForExit();
        }
    }

    /**
     * Closes the mounts that are left, and then what they shared. A mount whose connection cannot be aborted is not waited
     * for: its cache is closed under its remaining users, and its connection stays open until the process ends.
     */
    @Override
    public void close() throws IOException {
        try (onStop;
                shared) {
            for (Mount mount : opened) {
                mount.close();
                mount.closeForExit(); // does nothing unless close() had to leave the mount to its last user
            }
        }
    }
}
