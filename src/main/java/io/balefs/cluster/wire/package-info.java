/**
 * Requests between two members, over mutual TLS. {@link io.balefs.cluster.wire.PeerRequest} and {@link
 * io.balefs.cluster.wire.PeerConnection} describe the protocol.
 */
package io.balefs.cluster.wire;
