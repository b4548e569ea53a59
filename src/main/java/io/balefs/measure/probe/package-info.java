/**
 * Reads the counters of the host, a job, its storage, its network and its GPUs while the job runs.
 *
 * <p>Start at {@link io.balefs.measure.probe.Probe}, which is one source of counters, and {@link
 * io.balefs.measure.probe.Sampler}, which turns probes into a timeline. A value that cannot be read is left out and
 * named in the report. It is never reported as 0.
 */
package io.balefs.measure.probe;
