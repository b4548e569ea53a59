package io.balefs.cluster.wire;

import java.io.IOException;
import java.security.GeneralSecurityException;

/** Two keys that all of a JVM's tests share, because making one starts a JVM. */
public final class TestKeys {
    public static final ClusterTls CLUSTER = newKey();
    static final ClusterTls STRANGER = newKey();

    private TestKeys() {}

    private static ClusterTls newKey() {
        try {
            return ClusterTls.of(ClusterTls.newKey());
        } catch (IOException | GeneralSecurityException e) {
            throw new AssertionError(e);
        }
    }
}
