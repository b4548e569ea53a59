/**
 * The numbers of the FUSE protocol, from linux/fuse.h: {@link io.balefs.fuse.wire.Opcode} lists the requests, and
 * {@link io.balefs.fuse.wire.Wire} has the layouts and flags. This package depends on no other.
 */
package io.balefs.fuse.wire;
