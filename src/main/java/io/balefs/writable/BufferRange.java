package io.balefs.writable;

import io.balefs.sys.NativeBuffer;

/** {@code length} bytes of a native buffer, from offset {@code at} on. */
public record BufferRange(NativeBuffer buffer, int at, int length) {}
