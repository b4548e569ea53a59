/**
 * A second, read-only transport on top of libfuse 2 and jnr-fuse. It is slower than the default transport, and shares
 * none of its protocol code, so it is an independent check. Start with {@link io.balefs.fuse.libfuse.JnrFuseTransport}.
 */
package io.balefs.fuse.libfuse;
