/**
 * The pack format and its readers, which is all of packing that a mount needs. A pack is an immutable copy of a tree in
 * a directory of its own: <em>shards</em> (tar files with the files' bytes), an <em>index</em> of the names and
 * attributes, and a <em>manifest</em> that lists them.
 *
 * <p>Start with {@link io.balefs.pack.Manifest} and {@link io.balefs.pack.PackEntry}. A read finds its entry through
 * {@link io.balefs.pack.PackIndex}, and its bytes through {@link io.balefs.pack.VerifiedContents}. The subpackages
 * write, import and inspect packs; this package depends on none of them.
 */
package io.balefs.pack;
