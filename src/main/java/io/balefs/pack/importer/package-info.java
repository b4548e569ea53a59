/**
 * Makes a pack from the members of archives, with no source directory. Start with
 * {@link io.balefs.pack.importer.Importer}. {@link io.balefs.pack.importer.IndexRebuilder} treats a pack's own shards
 * as the archives, to replace a lost index.
 */
package io.balefs.pack.importer;
