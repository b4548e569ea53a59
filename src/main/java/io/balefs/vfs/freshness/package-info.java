/**
 * Decides when what a mount knows is recent enough to serve, and asks the source when it is not. A <em>check</em> is
 * one such question about something that is known already. docs/semantics.md states the promise that this package
 * keeps.
 *
 * <p>Start with {@code FreshnessPolicy}, which answers lookups, and {@code Revalidator}, which asks the source.
 */
package io.balefs.vfs.freshness;
