/**
 * Bindings to NVIDIA's libraries, which are loaded at run time and may be absent.
 *
 * <p>{@link io.balefs.measure.gpu.Nvml} finds the GPUs to watch, and {@link io.balefs.measure.gpu.Gpu} reads the
 * counters of one. {@link io.balefs.measure.gpu.NodeGpus} gives those counters to a mount's metrics.
 * {@link io.balefs.measure.gpu.Cuda} opens a GPU so that a benchmark can keep it busy. Tests run this
 * package against the stand-in libraries in {@code native/doubles}, and {@code bench/check_gpu.py} checks it on real
 * hardware.
 */
package io.balefs.measure.gpu;
