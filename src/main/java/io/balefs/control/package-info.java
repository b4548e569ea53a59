/**
 * A mount's control socket, the status that it gives, and the same status as Prometheus metrics.
 */
package io.balefs.control;
