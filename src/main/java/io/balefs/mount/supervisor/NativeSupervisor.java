package io.balefs.mount.supervisor;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.util.Installation;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiConsumer;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;

/**
 * The daemon's parent process, native/supervisor. supervise.c lists the messages.
 *
 * <p>{@code balefs restart} replaces only the daemon, so the parent may be of any earlier release. A supervisor of the
 * first releases keeps one mount's descriptors at fixed numbers, does not set {@code BALEFS_KEPT}, and ignores the
 * messages and words that it does not know.
 */
public final class NativeSupervisor implements Supervisor {
    /** Lists the inherited descriptors as MOUNT:ROLE:NUMBER, separated by commas. */
    private static final String KEPT_VARIABLE = "BALEFS_KEPT";

    private static final String KEPT_BY_THE_FIRST_RELEASES = "0:0:7,0:1:8,0:2:9,0:4:5";

    /** The role number of a job's mount namespace, which belongs to no mount. */
    private static final String NAMESPACE_ROLE = "3";

    private static final int RESTART_STATUS = 75;

    /** Time for the answer to {@code balefs restart} to leave before the process ends. */
    private static final long RESTART_DELAY_MILLIS = 300;

    private static final long HEARTBEAT_NANOS = TimeUnit.SECONDS.toNanos(5);
    private static final int MISSED_BEATS_BEFORE_WARNING = 3;

    private NativeSupervisor() {}

    /** Checks that this process can be a daemon. RocksDB would abort the process if it were refused a thread. */
    public static NativeSupervisor connect() throws IOException {
        if (Host.variable("BALEFS_SUPERVISED") == null) {
            throw new UserError("a daemon needs its supervisor; start it with the balefs command");
        }
        NativeSupervisor supervisor = new NativeSupervisor();
        if (supervisor.restarts() == 0) {
            Threads.requireRoomFor(Tuning.CURRENT.essentialDaemonThreads());
        }
        return supervisor;
    }

    /** Whether this process is the daemon of a job of {@code balefs run}. */
    public static boolean servesAJob() {
        return "run".equals(Host.variable("BALEFS_SUPERVISED"));
    }

    @Override
    public int restarts() {
        return Integer.parseInt(Objects.requireNonNullElse(Host.variable("BALEFS_RESTARTS"), "0"));
    }

    @Override
    public Map<String, String> filesNeededToRestart() {
        Map<String, String> files = new LinkedHashMap<>();
        files.put("balefs", Installation.launcher());
        files.put("Java", System.getProperty("java.home"));
        return files;
    }

    @Override
    public void addMount(int mountId, String mountPoint) throws IOException {
        // The supervisors of the first releases do not set the variable. Later ones set it, if only to the empty text.
        if (Host.variableOrEmpty(KEPT_VARIABLE).isEmpty()) {
            throw new UserError("this daemon's supervisor is too old to keep a second mount; unmount and mount again");
        }
        SupervisorSocket.SUPERVISOR.send('P', List.of(Integer.toString(mountId), mountPoint), null);
    }

    @Override
    public void keep(int mountId, Role role, Fd descriptor) throws ErrnoException {
        SupervisorSocket.SUPERVISOR.send(
                'K', List.of(Integer.toString(role.number), Integer.toString(mountId)), descriptor);
    }

    /** Has a job's mount namespace kept, so that the supervisor can find what the job leaves running in it. */
    public void keepNamespace(Fd namespace) throws ErrnoException {
        SupervisorSocket.SUPERVISOR.send('K', List.of(NAMESPACE_ROLE), namespace);
    }

    @Override
    public Fd inherited(int mountId, Role role) throws UserError {
        for (Kept kept : kept()) {
            if (kept.mountId == mountId && kept.role == role.number) {
                return new Fd(kept.descriptor);
            }
        }
        return Supervisor.super.inherited(mountId, role);
    }

    @Override
    public Set<Integer> inheritedMounts() {
        return kept().stream().map(Kept::mountId).collect(Collectors.toSet());
    }

    @Override
    public void abandonInherited(int mountId) throws ErrnoException {
        kept().stream().filter(kept -> kept.mountId == mountId).forEach(kept -> new Fd(kept.descriptor).close());
        removeMount(mountId);
    }

    private record Kept(int mountId, int role, int descriptor) {}

    private static List<Kept> kept() {
        List<Kept> all = new ArrayList<>();
        for (String entry :
                ByteStrings.split(Host.variableOrEmpty(KEPT_VARIABLE).orElse(KEPT_BY_THE_FIRST_RELEASES), ',')) {
            String[] numbers = entry.split(":", 3);
            all.add(new Kept(Integer.parseInt(numbers[0]), Integer.parseInt(numbers[1]), Integer.parseInt(numbers[2])));
        }
        return all;
    }

    @Override
    public void removeMount(int mountId) throws ErrnoException {
        SupervisorSocket.SUPERVISOR.send('R', List.of(Integer.toString(mountId)), null);
    }

    @Override
    public void saveState(String firstMountPoint, List<String> words) throws ErrnoException {
        List<String> message = new ArrayList<>(List.of(firstMountPoint, "resume"));
        message.addAll(words);
        SupervisorSocket.SUPERVISOR.send('A', message, null);
    }

    /** Has the supervisor, and every successor, write standard output and standard error to this file. */
    public void logTo(Fd file) throws ErrnoException {
        SupervisorSocket.SUPERVISOR.send('O', List.of(), file);
    }

    @Override
    public void reportServing(BooleanSupplier healthy, BiConsumer<String, String> warnings) throws ErrnoException {
        Threads.start("balefs-heartbeat", () -> beat(healthy, warnings));
        SupervisorSocket.SUPERVISOR.send('S', List.of(), null);
    }

    /** The supervisor replaces a daemon that it has not heard from for two minutes. */
    private static void beat(BooleanSupplier healthy, BiConsumer<String, String> warnings) {
        try {
            for (int missed = 0; ; ) {
                LockSupport.parkNanos(HEARTBEAT_NANOS);
                if (healthy.getAsBoolean()) {
                    missed = 0;
                    SupervisorSocket.SUPERVISOR.send('S', List.of(), null);
                } else if (++missed >= MISSED_BEATS_BEFORE_WARNING) {
                    warnings.accept(
                            "requests_stuck",
                            "requests are not being answered, and the source is not to blame; the daemon will be replaced unless it recovers");
                }
            }
        } catch (ErrnoException e) {
            warnings.accept(
                    "supervisor_gone",
                    "the supervisor has gone, so this mount would not survive a crash; mount it again when you can");
        }
    }

    /** Nothing is closed first, because that would fail the requests that are using it. */
    @Override
    public void restartWith(String launcher) throws UserError {
        try {
            SupervisorSocket.SUPERVISOR.send('U', List.of(launcher), null);
        } catch (ErrnoException e) {
            throw new UserError("the supervisor has gone, so the daemon cannot be restarted; unmount and mount again");
        }
        CompletableFuture.delayedExecutor(RESTART_DELAY_MILLIS, TimeUnit.MILLISECONDS, Runnable::run)
                .execute(() -> Host.exit(RESTART_STATUS));
    }
}
