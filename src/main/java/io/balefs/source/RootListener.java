package io.balefs.source;

import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;

/**
 * Is consulted and told when a source's path no longer leads to the directory that is open. One thread calls at a time.
 */
public interface RootListener {
    /** Whether the directory that the path has come to lead to may take the old directory's place. */
    default boolean accepts(Attributes newRoot) {
        return true;
    }

    /** Says that a new root is in use. The descriptor is open for at least as long as this call lasts. */
    default void reopened(Fd newRoot) {}

    /** Says that the path still leads to the directory that is open, or does so again. */
    default void found() {}

    /** Says why the old directory stays in use although the path does not lead to it. */
    default void lost(String reason) {}
}
