/**
 * A mount's control socket, the status that it gives, and the same status as Prometheus metrics. {@link
 * io.balefs.control.MetricsPorts} serves the metrics, and can add those of the node's GPUs.
 */
package io.balefs.control;
