package io.balefs.control;

import io.balefs.util.UserError;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The node's GPUs, as their driver shows them. Any call may hang, so only a {@link GpuWatcher}'s thread makes calls.
 */
public interface GpuSource extends AutoCloseable {
    /** Starts the driver's library. */
    interface Opener {
        /**
         * If there is no GPU to read, the error gives the reason. {@code problems} receives a sentence, now or during a
         * later reading, for each GPU or value that is left out.
         */
        GpuSource open(Consumer<String> problems) throws UserError;
    }

    /** The state of one GPU. A value that could not be read is null. */
    record Reading(
            String uuid,
            String model,
            @Nullable Double utilizationPercent,
            @Nullable Double smActivityPercent,
            @Nullable Double memoryBytes,
            @Nullable Double powerWatts) {}

    List<Reading> read();

    @Override
    void close();
}
