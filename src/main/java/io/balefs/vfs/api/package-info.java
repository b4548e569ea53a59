/**
 * The small types that the read-only filesystem shares with the transports and the writable filesystem: what a lookup
 * and a listing answer, the user's settings, and the way to tell the kernel what to forget. Start with {@code Entry}.
 */
package io.balefs.vfs.api;
