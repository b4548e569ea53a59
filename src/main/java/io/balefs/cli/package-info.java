/**
 * The {@code balefs} command. Commands only parse their arguments, call into other packages and print. Start at {@link
 * io.balefs.cli.Main}.
 */
package io.balefs.cli;
