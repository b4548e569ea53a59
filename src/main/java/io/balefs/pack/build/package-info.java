/**
 * The packer, which writes a pack of a source directory and updates it later. Start with
 * {@link io.balefs.pack.build.Packer}, and then {@code PackRun}, which has the steps in order.
 * {@link io.balefs.pack.build.PackDirectory} explains how several packers publish without locks. The importer uses this
 * package's writers too.
 */
package io.balefs.pack.build;
