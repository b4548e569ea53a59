package io.balefs.fuse.wire;

import java.util.Arrays;

/**
 * The kinds of request that a mount handles, with their numbers in linux/fuse.h. Every other kind is {@link #OTHER}.
 */
public enum Opcode {
    LOOKUP(1),
    FORGET(2),
    GETATTR(3),
    SETATTR(4),
    READLINK(5),
    SYMLINK(6),
    MKNOD(8),
    MKDIR(9),
    UNLINK(10),
    RMDIR(11),
    RENAME(12),
    LINK(13),
    OPEN(14),
    READ(15),
    WRITE(16),
    STATFS(17),
    RELEASE(18),
    FSYNC(20),
    SETXATTR(21),
    GETXATTR(22),
    LISTXATTR(23),
    REMOVEXATTR(24),
    FLUSH(25),
    INIT(26),
    OPENDIR(27),
    READDIR(28),
    RELEASEDIR(29),
    FSYNCDIR(30),
    GETLK(31),
    SETLK(32),
    SETLKW(33),
    ACCESS(34),
    CREATE(35),
    INTERRUPT(36),
    DESTROY(38),
    IOCTL(39),
    BATCH_FORGET(42),
    FALLOCATE(43),
    READDIRPLUS(44),
    RENAME2(45),
    OTHER(0);

    /** One more than the highest {@link #code}. */
    public static final int LIMIT = 46;

    private static final Opcode[] BY_CODE = new Opcode[LIMIT];

    static {
        Arrays.fill(BY_CODE, OTHER);
        for (Opcode opcode : values()) {
            BY_CODE[opcode.code] = opcode;
        }
    }

    public final int code;

    Opcode(int code) {
        this.code = code;
    }

    public static Opcode of(int code) {
        return code > 0 && code < LIMIT ? BY_CODE[code] : OTHER;
    }

    /**
     * Whether carrying the request out twice could differ from doing so once, so that it must not be repeated after a
     * crash.
     */
    public boolean isChange() {
        return switch (this) {
            case SETATTR,
                    SYMLINK,
                    MKNOD,
                    MKDIR,
                    UNLINK,
                    RMDIR,
                    RENAME,
                    RENAME2,
                    LINK,
                    WRITE,
                    CREATE,
                    FALLOCATE,
                    SETXATTR,
                    REMOVEXATTR,
                    SETLK,
                    SETLKW -> true;
            default -> false;
        };
    }

    /** Whether the request frees handles or locks, so that it must be carried out even when its caller has gone. */
    public boolean isClose() {
        return this == FLUSH || this == RELEASE || this == RELEASEDIR;
    }

    public boolean isForget() {
        return this == FORGET || this == BATCH_FORGET;
    }
}
