/**
 * The commands {@code diagnose}, {@code bench}, {@code demo}, {@code size} and {@code ab}. Each parses its options,
 * calls a class in {@code io.balefs.measure} and prints the result. {@link io.balefs.cli.measure.SizeCommand} is the
 * shortest example.
 */
package io.balefs.cli.measure;
