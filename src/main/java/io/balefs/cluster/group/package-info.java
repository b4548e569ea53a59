/**
 * Finding the other nodes through the cluster directory, and keeping the list of members. Start with {@link
 * io.balefs.cluster.group.Membership}.
 */
package io.balefs.cluster.group;
