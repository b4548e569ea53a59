/**
 * The packs of one mount: finding the pack, noticing a new one, and reading packs through the data cache. This package
 * knows nothing of freshness; {@code vfs.meta} decides when a pack may be believed.
 *
 * <p>Start with {@code PackGenerations}, which holds the pack in use and the ones before it. {@code PackRole} has the
 * differences between a pack beside its source and a standalone pack. {@code NestedPacks} holds the packs of
 * directories below the mount's root.
 */
package io.balefs.vfs.packs;
