/**
 * The daemon's side of {@code balefs run}, where a mount lasts as long as one job. Start at {@link
 * io.balefs.job.JobRunner}.
 */
package io.balefs.job;
