package io.balefs.cluster;

import java.util.Optional;

/**
 * What the user has asked for, and who this node is.
 *
 * @param directory the absolute path of the cluster directory
 * @param node the number that stands for this node's cache directory
 * @param jobNodes how many nodes are expected to join, as far as the mount knows
 */
public record ClusterSettings(String directory, Optional<String> address, long node, int jobNodes) {}
