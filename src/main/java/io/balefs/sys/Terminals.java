package io.balefs.sys;

import java.util.OptionalInt;

/** What the kernel knows of a terminal. */
public final class Terminals {
    private static final int TIOCGWINSZ = 0x5413;

    /** struct winsize: u16 rows, u16 columns, u16 width and u16 height in pixels. */
    private static final int WINSIZE_BYTES = 8;

    private Terminals() {}

    /** The width of the terminal that a stream leads to. Empty if the stream is no terminal, or has no width. */
    public static OptionalInt columns(Fd stream) {
        CallBuffer scratch = CallBuffer.begin();
        int size = scratch.reserve(WINSIZE_BYTES);
        try {
            Syscall.IOCTL.call(stream.number(), TIOCGWINSZ, scratch.address(size));
        } catch (ErrnoException e) {
            return OptionalInt.empty();
        }
        int columns = scratch.bytes().getChar(size + 2);
        return columns == 0 ? OptionalInt.empty() : OptionalInt.of(columns);
    }
}
