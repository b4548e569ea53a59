/**
 * Sharing between nodes. Start with {@link io.balefs.cluster.ClusterMember}, which is one mount's part in a group.
 *
 * <ul>
 *   <li>{@code group} finds the other nodes, and keeps the list of members. It alone uses JGroups.
 *   <li>{@code wire} carries requests between two members, over mutual TLS.
 *   <li>This package decides whom to ask for a chunk or a check, and answers the other members.
 * </ul>
 */
package io.balefs.cluster;
