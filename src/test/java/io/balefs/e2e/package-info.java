/**
 * End-to-end tests: shell scripts drive the built {@code bin/balefs} through real FUSE mounts. Start with {@link
 * io.balefs.e2e.Rig}, which gives each test a scratch directory and runs its scripts.
 *
 * <p>The tests of the measuring tools drop the kernel's caches and run busy jobs at a high priority, which would disturb
 * the tests that count requests. The Makefile lists them in {@code MEASURE_CLASSES}, and never runs them beside the other
 * tests of this package.
 */
package io.balefs.e2e;
