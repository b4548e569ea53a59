package io.balefs.sys;

import java.util.ArrayDeque;
import java.util.Deque;

/** Absolute paths on this machine, held as {@link ByteStrings}. */
public final class LocalPaths {
    private static final int PATH_MAX = 4096;

    private LocalPaths() {}

    /** The absolute path without symlinks or dots. The file must exist. */
    public static String real(String path) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        long resolved = Libc.C.realpath(scratch.string(path), scratch.address(scratch.reserve(PATH_MAX)));
        if (resolved == 0) {
            throw new ErrnoException(Errno.last());
        }
        return NativeBuffer.stringAt(resolved);
    }

    /** As {@link #real}, but the last components stay as they were typed if they do not exist or cannot be examined. */
    public static String resolve(String path) throws ErrnoException {
        try {
            return real(path);
        } catch (ErrnoException e) {
            if (path.isEmpty() || path.equals(".") || path.equals("/")) {
                throw e;
            }
            String absolute = lexical(path);
            return absolute.equals("/") ? absolute : join(resolve(parent(absolute)), name(absolute));
        }
    }

    /** The absolute path with dots removed, found without touching the file. */
    public static String lexical(String path) throws ErrnoException {
        Deque<String> parts = new ArrayDeque<>();
        for (String part : ByteStrings.split(path.startsWith("/") ? path : join(real("."), path), '/')) {
            if (part.equals("..")) {
                parts.pollLast();
            } else if (!part.equals(".")) {
                parts.add(part);
            }
        }
        return "/" + String.join("/", parts);
    }

    public static boolean exists(String path) {
        try {
            Fd.CWD.access(Name.of(path), 0);
            return true;
        } catch (ErrnoException e) {
            return false;
        }
    }

    public static String join(String directory, String name) {
        return directory.endsWith("/") ? directory + name : directory + "/" + name;
    }

    public static String parent(String path) {
        return path.substring(0, Math.max(1, path.lastIndexOf('/')));
    }

    public static String name(String path) {
        return path.substring(path.lastIndexOf('/') + 1);
    }

    /** Whether the path is the directory or lies below it. */
    public static boolean isWithin(String path, String directory) {
        return path.equals(directory) || path.startsWith(join(directory, ""));
    }

    /** The part of a path below a directory that it is within; empty for the directory itself. */
    public static String relative(String path, String directory) {
        return path.equals(directory) ? "" : path.substring(join(directory, "").length());
    }

    /** Creates a directory and its missing parents. */
    public static void createDirectories(String path, int mode) throws ErrnoException {
        try {
            Fd.CWD.mkdir(Name.of(path), mode);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ENOENT)) {
                throw e;
            }
            createDirectories(parent(path), mode);
            Fd.CWD.mkdir(Name.of(path), mode);
        }
    }
}
