/**
 * A/B rollouts, in which some jobs run through balefs and the rest read the dataset directly. Each such group is an
 * <i>arm</i>: the <i>raw</i> arm has no mount, and each <i>treatment</i> mounts with its own options.
 *
 * <p>{@link io.balefs.measure.experiment.Experiment} assigns a job to an arm, and
 * {@link io.balefs.measure.experiment.Recorder} writes a result file for each {@code balefs run}.
 * {@link io.balefs.measure.experiment.AbReport} reads those files and recommends what to do; the statistical tests are
 * in {@code ArmVerdict}.
 */
package io.balefs.measure.experiment;
