package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;

/** The parts of a training step. Each has a metric for its share of the step. */
enum Phase {
    DATA_WAIT(Metric.DATA_WAIT_PERCENT),
    COMPUTE(Metric.COMPUTE_PERCENT),
    OPTIMIZER(Metric.OPTIMIZER_PERCENT),
    /**
     * Communication between ranks, such as an all-reduce. Only the <i>exposed</i> part counts, which is the part that
     * no computation overlaps.
     */
    COLLECTIVES(Metric.EXPOSED_COMMUNICATION_PERCENT),
    CHECKPOINT(Metric.CHECKPOINT_PERCENT);

    final Metric metric;

    Phase(Metric metric) {
        this.metric = metric;
    }
}
