package io.balefs.measure.probe;

import io.balefs.util.UserError;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;
import java.util.Set;

/**
 * Adds up the traffic of several network ports. Each port is followed by itself, so a port that cannot be read, or that
 * joins or leaves the set, does not disturb the sum of the others. One thread at a time may use an instance.
 */
public final class PortTraffic {
    private final Map<NetworkPort, Double> lastBytes = new HashMap<>();
    private final Set<String> missing = new LinkedHashSet<>();
    private double totalBytes;

    /** Returns the bytes that the ports have carried since they were first read, or nothing if none can be read now. */
    public OptionalDouble read(List<NetworkPort> ports) {
        boolean anyRead = false;
        for (NetworkPort port : ports) {
            try {
                double bytes = port.bytes();
                Double before = lastBytes.put(port, bytes);
                // A counter that went back has been reset.
                totalBytes += before == null ? 0 : Math.max(0, bytes - before);
                anyRead = true;
            } catch (UserError e) {
                missing.add(String.valueOf(e.getMessage()));
            }
        }
        return anyRead ? OptionalDouble.of(totalBytes) : OptionalDouble.empty();
    }

    /** Names each port that could not be read, and says why. */
    public List<String> missing() {
        return List.copyOf(missing);
    }
}
