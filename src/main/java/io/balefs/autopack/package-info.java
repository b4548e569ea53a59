/**
 * {@code --auto-pack}: packs a mount's source while jobs run. Start with {@link io.balefs.autopack.AutoPacker}, a thread of
 * the daemon that finds out whether a pack is needed and takes part in the {@code Election} of one node. The packing itself
 * is done by {@link io.balefs.autopack.BackgroundPacker} in a process of its own, so that nothing which happens to the
 * packer can harm the mount. {@code PackerMessages} lists what the two processes say to each other.
 */
package io.balefs.autopack;
