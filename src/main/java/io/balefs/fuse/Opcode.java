package io.balefs.fuse;

import java.util.Arrays;

/** The requests that a read-only mount does something about. */
enum Opcode {
    LOOKUP(1),
    FORGET(2),
    GETATTR(3),
    READLINK(5),
    OPEN(14),
    READ(15),
    STATFS(17),
    RELEASE(18),
    GETXATTR(22),
    INIT(26),
    OPENDIR(27),
    READDIR(28),
    RELEASEDIR(29),
    ACCESS(34),
    INTERRUPT(36),
    DESTROY(38),
    IOCTL(39),
    BATCH_FORGET(42),
    READDIRPLUS(44),
    OTHER(0);

    static final int LIMIT = 45;

    private static final Opcode[] BY_CODE = new Opcode[LIMIT];

    static {
        Arrays.fill(BY_CODE, OTHER);
        for (Opcode opcode : values()) {
            BY_CODE[opcode.code] = opcode;
        }
    }

    final int code;

    Opcode(int code) {
        this.code = code;
    }

    static Opcode of(int code) {
        return code > 0 && code < LIMIT ? BY_CODE[code] : OTHER;
    }
}
