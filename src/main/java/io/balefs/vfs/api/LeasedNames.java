package io.balefs.vfs.api;

import java.io.InterruptedIOException;
import java.util.Set;

/** The names that the kernel holds on lease. The record of them outlasts a crash of the daemon. */
public interface LeasedNames {
    /**
     * The names in some directories.
     *
     * @param directories cache ids
     * @param withTrees whether the names further below those directories count too
     */
    record Scope(Set<Long> directories, boolean withTrees) {
        public static final Scope EVERYTHING = new Scope(Set.of(CacheIds.ROOT), true);
    }

    /** Whether no name is on record. */
    boolean isEmpty();

    /**
     * Makes the kernel ask again about the leased names in a scope. This can wait for requests on their directories, so
     * the calling thread must not be needed to answer those requests.
     *
     * @param keepOnRecord whether the caller will expire the same names once more
     */
    void expire(Scope scope, boolean keepOnRecord) throws InterruptedIOException;
}
