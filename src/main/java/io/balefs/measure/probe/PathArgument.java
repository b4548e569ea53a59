package io.balefs.measure.probe;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import org.jspecify.annotations.Nullable;

/** Reads the path that another process's thread has passed to a system call, from that process's memory. */
final class PathArgument {
    /** The longest path that the kernel accepts, with its closing zero byte. */
    private static final int PATH_MAX = 4096;

    private static final ThreadLocal<NativeBuffer> BUFFER =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(PATH_MAX));

    private PathArgument() {}

    /**
     * Returns the absolute path, in which symlinks are not resolved. Returns null if it cannot be read, as when this
     * user may not read the process's memory.
     *
     * @param task the thread's directory in /proc
     * @param descriptor the thread's descriptor at which a relative path starts, or the number of {@link Fd#CWD}
     * @param address where the path lies in the thread's memory
     */
    static @Nullable String read(String task, int descriptor, long address) {
        try (Fd memory = Fd.open(task + "/mem", Fd.O_RDONLY)) {
            NativeBuffer buffer = BUFFER.get();
            // The read is cut short where the process's mapped memory ends.
            String text = ByteStrings.decode(buffer.toArray(0, memory.readAt(address, buffer, 0, PATH_MAX)));
            if (text.indexOf(0) < 0) {
                return null;
            }
            String path = text.substring(0, text.indexOf(0));
            if (path.startsWith("/")) {
                return LocalPaths.lexical(path);
            }
            String link = task + (descriptor == Fd.CWD.number() ? "/cwd" : "/fd/" + descriptor);
            String start = ByteStrings.decode(Fd.CWD.readlink(Name.of(link)));
            return start.startsWith("/") ? LocalPaths.lexical(LocalPaths.join(start, path)) : null;
        } catch (ErrnoException e) {
            return null;
        }
    }
}
