/**
 * The benchmarks behind {@code balefs bench} and {@code balefs demo}.
 *
 * <p>Start at {@link io.balefs.measure.bench.BenchRunner}, and then read {@link io.balefs.measure.bench.TrainBench}. A
 * <i>trial</i> is one timed run. A <i>rank</i> is one process of a benchmark that was started on several nodes. A
 * <i>rung</i> is one way of reading a dataset, and the <i>ladder</i> runs one job on each rung, from the cheapest to
 * the most costly. {@link io.balefs.measure.bench.Ladder} runs those trials, {@code RungChoice} judges them, and
 * {@code LadderReport} puts the result into words.
 */
package io.balefs.measure.bench;
