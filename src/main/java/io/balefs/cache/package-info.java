/**
 * The data cache, which keeps file contents on this node so that later reads need not go to the source. Start with
 * {@link io.balefs.cache.DataCache}. The subpackage {@code chunk} defines what is cached, {@code disk} stores it, and
 * {@code prefetch} fetches it ahead of readers.
 */
package io.balefs.cache;
