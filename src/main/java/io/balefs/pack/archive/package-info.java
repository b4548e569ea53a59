/**
 * Reads tar and zip files strictly, so that a truncated or corrupt archive is refused and never imported in part. It
 * knows nothing about packs. Start with {@link io.balefs.pack.archive.Archive}.
 */
package io.balefs.pack.archive;
