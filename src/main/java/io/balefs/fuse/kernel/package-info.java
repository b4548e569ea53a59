/**
 * The default transport, which speaks the /dev/fuse protocol itself. Start with the essay on
 * {@link io.balefs.fuse.kernel.KernelTransport}. {@code ReadOnlyDispatcher} and {@code WritableDispatcher} then show
 * which filesystem call each request becomes.
 */
package io.balefs.fuse.kernel;
