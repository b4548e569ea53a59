package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;

/** The parts of a training step. */
enum Phase {
    DATA_WAIT(Metric.DATA_WAIT_PERCENT),
    COMPUTE(Metric.COMPUTE_PERCENT),
    OPTIMIZER(Metric.OPTIMIZER_PERCENT),
    COLLECTIVES(Metric.EXPOSED_COMMUNICATION_PERCENT),
    CHECKPOINT(Metric.CHECKPOINT_PERCENT);

    final Metric metric;

    Phase(Metric metric) {
        this.metric = metric;
    }
}
