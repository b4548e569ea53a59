/**
 * Small tools that know nothing about filesystems or packs: threads, limits, shared calls, subprocesses, text and
 * warnings.
 *
 * <p>Read {@link io.balefs.util.BlockingPolicy} first, because its rules bind all code that answers a request. {@link
 * io.balefs.util.Tuning} holds the thread counts and buffer sizes, and {@link io.balefs.util.Threads} starts the
 * threads.
 */
package io.balefs.util;
