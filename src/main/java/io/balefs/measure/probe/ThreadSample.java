package io.balefs.measure.probe;

import org.jspecify.annotations.Nullable;

/**
 * What one thread of a job was doing at one <i>look</i>, which is one pass over all the job's threads.
 *
 * @param thread the thread's id
 * @param owner the id of the program that the thread works for, such as one rank. For a data loader's worker process,
 *     that is its parent
 * @param isMainThread whether this is the owner's main thread, and not a worker
 * @param file the path of the file that it waits for, where that is known
 */
public record ThreadSample(
        long thread,
        long owner,
        boolean isMainThread,
        ThreadActivity activity,
        @Nullable String file) {}
