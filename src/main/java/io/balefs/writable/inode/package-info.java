/**
 * What a writable mount remembers about the inodes and open files that the kernel holds. The parts that the next daemon
 * needs after a crash or restart live in shared memory. Start with the essay on
 * {@link io.balefs.writable.inode.InodeTable}, then read {@link io.balefs.writable.inode.Handles}.
 */
package io.balefs.writable.inode;
