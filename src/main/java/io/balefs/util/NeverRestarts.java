package io.balefs.util;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Target;

/**
 * Marks a method that refers to a {@link MayRestart} method and still cannot restart its own caller's request, for
 * example because it hands the call to another thread.
 */
@Documented
@Target(ElementType.METHOD)
public @interface NeverRestarts {
    /** Why the restart cannot reach the caller. */
    String value();
}
