package io.balefs.measure.gpu;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.util.HashMap;
import java.util.Map;
import jnr.ffi.LibraryLoader;
import jnr.ffi.LibraryOption;

/** Loads NVIDIA's libraries, which are there only on some machines. */
final class Libraries {
    /**
     * The libraries that have been loaded, by their interfaces. jnr-ffi may unload a library that nothing refers to,
     * but a driver that has been started has threads of its own, so each library is kept until the process ends.
     */
    @GuardedBy("Libraries.class")
    private static final Map<Class<?>, Object> LOADED = new HashMap<>();

    private Libraries() {}

    /** Loads a library once. A function that the library lacks throws UnsatisfiedLinkError only when it is called. */
    static synchronized <T> T load(Class<T> functions, String file) throws UserError {
        try {
            return functions.cast(LOADED.computeIfAbsent(
                    functions,
                    unused -> LibraryLoader.loadLibrary(
                            functions, Map.of(LibraryOption.LoadNow, true, LibraryOption.IgnoreError, true), file)));
        } catch (UnsatisfiedLinkError e) {
            throw new UserError(file + " is not installed");
        }
    }

    /** Returns NVML's text for a status. */
    static String describe(NvmlLibrary library, int status) {
        return NativeBuffer.stringAt(library.nvmlErrorString(status));
    }

    /** Puts a C string into a buffer, and returns its address. */
    static long string(NativeBuffer buffer, int at, String text) {
        buffer.bytes().put(at, ByteStrings.encode(text + '\0'));
        return buffer.address(at);
    }
}
