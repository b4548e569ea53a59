/**
 * The <em>source</em> is the directory tree on the shared filesystem that a mount shows or a packer reads. This package
 * makes every call to the source, and counts and times those calls.
 *
 * <p>Start with {@code Source}, which lists what a mount asks, and {@code PosixSource}, which answers with system
 * calls.
 */
package io.balefs.source;
