/**
 * The measuring tools: {@code bench}, {@code demo}, {@code diagnose}, {@code ab} and {@code size}. They are not part of
 * the filesystem, and know a mount only by its path and its control socket.
 */
package io.balefs.measure;
