package io.balefs.util;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Target;

/**
 * Marks a method that may restart the FUSE request that calls it, by throwing {@link
 * BlockingPolicy.WouldBlockException}. Whatever the request does before the call must be safe to do twice; see {@link
 * BlockingPolicy}.
 *
 * <p>{@code MayRestartTest} follows the calls from the request dispatchers, and checks that exactly the right methods
 * have this mark. Private methods are not marked.
 */
@Documented
@Target({ElementType.METHOD, ElementType.CONSTRUCTOR})
public @interface MayRestart {}
