/**
 * The daemon's end of the protocols with the processes in native/supervisor and with bin/balefs.
 */
package io.balefs.mount.supervisor;
