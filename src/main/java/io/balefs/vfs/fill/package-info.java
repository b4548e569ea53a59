/**
 * Fills the kernel's cache of names and pages ahead of a job, from the shards that are staged on local disk. A file that
 * is put there in bulk costs a fraction of what it costs while a reader waits for it.
 *
 * <p>Start with {@code KernelFiller}.
 */
package io.balefs.vfs.fill;
