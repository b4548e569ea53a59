package io.balefs.sys;

import java.util.List;

/**
 * Calls on extended attributes, with every error as the filesystem gives it. The calls name the file by its path in
 * /proc/self/fd, because fgetxattr and its kin refuse an O_PATH descriptor.
 */
public final class XattrCalls {
    private static final int MAX_BYTES = 65_536;

    private XattrCalls() {}

    public static byte[] get(Fd file, Name name) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        long path = scratch.string(file.procPath());
        long key = scratch.string(name.bytes());
        int result = scratch.reserve(0);
        return scratch.toArray(result, (int) Syscall.GETXATTR.call(path, key, scratch.address(result), MAX_BYTES));
    }

    public static List<String> list(Fd file) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        long path = scratch.string(file.procPath());
        int result = scratch.reserve(0);
        long length = Syscall.LISTXATTR.call(path, scratch.address(result), MAX_BYTES);
        return ByteStrings.split(ByteStrings.decode(scratch.toArray(result, (int) length)), '\0');
    }

    public static void set(Fd file, Name name, byte[] value, int flags) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        Syscall.SETXATTR.call(
                scratch.string(file.procPath()),
                scratch.string(name.bytes()),
                scratch.string(value),
                value.length,
                flags);
    }

    public static void remove(Fd file, Name name) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        Syscall.REMOVEXATTR.call(scratch.string(file.procPath()), scratch.string(name.bytes()));
    }
}
