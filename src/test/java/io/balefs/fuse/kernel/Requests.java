package io.balefs.fuse.kernel;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Builds requests as the kernel would send them. */
final class Requests {
    private static final int ARGUMENT_BYTES = 64;

    private Requests() {}

    /** The arguments are all zero. */
    static Request of(Opcode opcode, long unique, long node, int thread) {
        int length = Wire.IN_HEADER__SIZE + ARGUMENT_BYTES;
        return Request.of(ByteBuffer.allocate(length)
                .order(ByteOrder.LITTLE_ENDIAN)
                .putInt(0, length)
                .putInt(Wire.IN_HEADER__OPCODE, opcode.code)
                .putLong(Wire.IN_HEADER__UNIQUE, unique)
                .putLong(Wire.IN_HEADER__NODEID, node)
                .putInt(Wire.IN_HEADER__PID, thread));
    }

    static Request with(Request request, int offset, int value) {
        request.bytes().putInt(Wire.IN_HEADER__SIZE + offset, value);
        return request;
    }

    static Request with(Request request, int offset, long value) {
        request.bytes().putLong(Wire.IN_HEADER__SIZE + offset, value);
        return request;
    }

    static Request with(Request request, int offset, String name) {
        request.bytes().put(Wire.IN_HEADER__SIZE + offset, name.getBytes(UTF_8));
        return request;
    }
}
