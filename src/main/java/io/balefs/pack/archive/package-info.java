/**
 * Reads tar, zip and 7z files. It accepts what GNU tar and unzip extract, tells what it skipped or changed, and refuses a
 * truncated or corrupt archive, which is never imported in part. It knows nothing about packs. Start with
 * {@link io.balefs.pack.archive.ArchiveReader}.
 */
package io.balefs.pack.archive;
