/**
 * The report that the benchmarks, the diagnosis and the A/B analysis all produce. Start at {@link
 * io.balefs.measure.report.Run}, the finished report, which is a summary, a verdict and a table. A row of the table is
 * a <i>case</i>, a column is a {@link io.balefs.measure.report.Metric}, and one repeat of a case is a {@link
 * io.balefs.measure.report.Trial}.
 *
 * <p>Reports are saved as JSON and read again by later versions. The components of the records that a report contains
 * are JSON keys, and must keep their names. A component called {@code figures} maps metrics to their values.
 */
package io.balefs.measure.report;
