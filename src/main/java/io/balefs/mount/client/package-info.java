/**
 * What commands do to a mount that another process is serving.
 */
package io.balefs.mount.client;
