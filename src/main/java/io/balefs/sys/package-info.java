/**
 * Linux system calls, and the values that they take and return. The JDK's file API cannot carry names that are not
 * valid text, or make calls relative to a descriptor, so balefs makes the calls itself.
 *
 * <p>Start with {@link io.balefs.sys.Fd}. {@link io.balefs.sys.Name} and {@link io.balefs.sys.Attributes} are the
 * values that the rest of balefs passes around, and {@link io.balefs.sys.ErrnoException} is how a call fails. The
 * classes here wrap one API, so they refer to each other freely.
 */
package io.balefs.sys;
