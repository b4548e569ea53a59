/**
 * Goes through a whole pack to verify it or to restore its tree. Start with {@link io.balefs.pack.inspect.Inspection},
 * which the verifier and the unpacker extend.
 */
package io.balefs.pack.inspect;
