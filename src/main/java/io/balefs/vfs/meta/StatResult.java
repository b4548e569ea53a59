package io.balefs.vfs.meta;

import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import org.jspecify.annotations.Nullable;

/**
 * The source's answer about one name.
 *
 * @param sequence the index's sequence number just before the source was asked
 * @param atNanos the time just before the source was asked
 * @param attributes null if the name does not exist
 * @param linkTarget {@link Name#EMPTY} unless the name leads to a symlink
 * @param settled whether any later change must show in the timestamps
 */
public record StatResult(
        long sequence, long atNanos, @Nullable Attributes attributes, Name linkTarget, boolean settled) {}
