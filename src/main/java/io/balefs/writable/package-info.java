/**
 * The filesystem of a writable mount. It passes every change straight to the source, and serves unchanged files from a
 * read-only {@link io.balefs.vfs.Vfs}, which these classes call "the cache".
 *
 * <p>Start with {@link io.balefs.writable.WritableVfs}, which wires the parts, and with the essay on
 * {@link io.balefs.writable.inode.InodeTable}, which defines the ids and states. Each {@code Ops} class answers one
 * group of requests. They reach the source through {@code InodeResolver} and the cache through {@code CacheBindings},
 * and make every change through {@code ChangeTracker}.
 */
package io.balefs.writable;
