/**
 * Calculates the bandwidth, capacity and hosts that a cluster's storage needs, for {@code balefs size}. Nothing here
 * measures anything or does I/O. Start at {@link io.balefs.measure.sizing.Sizing}.
 */
package io.balefs.measure.sizing;
