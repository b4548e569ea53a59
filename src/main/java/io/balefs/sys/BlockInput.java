package io.balefs.sys;

import java.io.IOException;
import java.io.InputStream;

/** An InputStream whose subclass implements only the reading of arrays. */
public abstract class BlockInput extends InputStream {
    @Override
    public final int read() throws IOException {
        byte[] one = new byte[1];
        return read(one, 0, 1) < 0 ? -1 : one[0] & 0xFF;
    }

    @Override
    public abstract int read(byte[] into, int at, int length) throws IOException;
}
