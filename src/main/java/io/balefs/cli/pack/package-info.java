/**
 * The commands {@code pack}, {@code verify} and {@code unpack}. They parse arguments, call the subpackages of
 * {@code io.balefs.pack} and print the results. Start with {@link io.balefs.cli.pack.PackCommand}.
 */
package io.balefs.cli.pack;
