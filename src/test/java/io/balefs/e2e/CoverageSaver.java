package io.balefs.e2e;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/**
 * A Java agent that saves JaCoCo's data several times a second, for {@code make coverage}. JaCoCo by itself saves in a
 * shutdown hook, which never runs in a daemon that ends by exit_group or SIGKILL. What a daemon does after the last save
 * is not counted.
 *
 * <p>scripts/with-daemon-coverage puts this one class in a jar, so it must use no other class of the tests.
 */
public final class CoverageSaver {
    private static final long INTERVAL_MILLIS = 100;

    private CoverageSaver() {}

    @SuppressWarnings("FutureReturnValueIgnored") // the task never ends
    public static void premain(String directory) {
        String name = ProcessHandle.current().pid() + "-" + System.nanoTime();
        Runnable save = () -> save(Path.of(directory, name + ".new"), Path.of(directory, name + ".exec"));
        Executors.newSingleThreadScheduledExecutor(work -> {
                    Thread thread = new Thread(work, "coverage-saver");
                    thread.setDaemon(true);
                    return thread;
                })
                .scheduleWithFixedDelay(save, INTERVAL_MILLIS, INTERVAL_MILLIS, TimeUnit.MILLISECONDS);
        Runtime.getRuntime().addShutdownHook(new Thread(save));
    }

    /** The file is replaced by a rename, so that a kill cannot leave half of it. */
    private static synchronized void save(Path temporary, Path file) {
        try {
            Object agent = Class.forName("org.jacoco.agent.rt.RT")
                    .getMethod("getAgent")
                    .invoke(null);
            Object data = Class.forName("org.jacoco.agent.rt.IAgent")
                    .getMethod("getExecutionData", boolean.class)
                    .invoke(agent, false);
            Files.move(Files.write(temporary, (byte[]) data), file, StandardCopyOption.ATOMIC_MOVE);
        } catch (IOException e) {
            // A process of another user, or one at a resource limit, goes uncounted.
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException("JaCoCo's agent must be loaded first", e);
        }
    }
}
