/**
 * The read-only filesystem, without any knowledge of FUSE. {@code Vfs} answers lookups, listings and reads by cache id.
 * {@code ReadOnlyVfs} adds ids that last for as long as the kernel holds them, and a writable mount uses the
 * {@code Vfs} as its cache through {@code CacheCoherence}.
 *
 * <p>Start with {@code Vfs}, and then {@code VfsComponents}, which wires the subpackages. Each subpackage uses only the
 * ones after it: {@code read} (the bytes of files), {@code freshness} (when to ask the source), {@code meta} (what is
 * known), {@code packs} and {@code api} (the types that all of them share with the transports).
 */
package io.balefs.vfs;
