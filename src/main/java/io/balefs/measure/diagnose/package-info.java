/**
 * Works out what holds a training job back, for {@code balefs diagnose}. Start at
 * {@link io.balefs.measure.diagnose.Diagnoser}.
 *
 * <p>There are three kinds of input. {@code TraceReader} reads profiler traces and {@code StepTimers} reads a job's own
 * timers; both give a {@code StepBreakdown} for each rank. {@code JobWatcher} samples a running job and gives a
 * {@code WatchedJob}, which {@code WatchClassifier} judges where nothing else recorded the data wait.
 *
 * <p>A <i>run</i> is one execution of the job, under the conditions that its {@code RunLabel}
 * states. {@code Observations} groups the inputs by run, {@code RunClassifier} judges each run by itself,
 * {@code RunComparisons} compares the runs, and {@code Diagnosis} writes the verdict.
 *
 * <p>Saved results are read again by {@code --with}. The components of {@code RunAnalysis}, and of every record inside
 * it, are therefore JSON keys and must keep their names.
 */
package io.balefs.measure.diagnose;
