/**
 * What all commands share: output, exit statuses, and the reading of option values and TOML files.
 */
package io.balefs.cli.common;
