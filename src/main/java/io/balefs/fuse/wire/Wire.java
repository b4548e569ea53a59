package io.balefs.fuse.wire;

/**
 * Sizes, offsets and flags of linux/fuse.h. WireTest has the C compiler check each constant, which it finds by its
 * name:
 *
 * <pre>
 * READ_IN__OFFSET       offsetof(struct fuse_read_in, offset)
 * WRITE_IN__SIZE        sizeof(struct fuse_write_in)
 * WRITE_IN__SIZE_FIELD  offsetof(struct fuse_write_in, size)
 * FOPEN_KEEP_CACHE      the macro of that name
 * </pre>
 */
public final class Wire {
    public static final int MAJOR = 7;
    public static final int MINOR = 31;

    public static final int IN_HEADER__SIZE = 40;
    public static final int IN_HEADER__OPCODE = 4;
    public static final int IN_HEADER__UNIQUE = 8;
    public static final int IN_HEADER__NODEID = 16;
    public static final int IN_HEADER__UID = 24;
    public static final int IN_HEADER__GID = 28;
    public static final int IN_HEADER__PID = 32;

    public static final int OUT_HEADER__SIZE = 16;
    public static final int OUT_HEADER__LEN = 0;
    public static final int OUT_HEADER__ERROR = 4;
    public static final int OUT_HEADER__UNIQUE = 8;

    public static final int INIT_IN__MAJOR = 0;
    public static final int INIT_IN__MAX_READAHEAD = 8;
    public static final int INIT_IN__FLAGS = 12;
    public static final int INIT_IN__FLAGS2 = 16;

    public static final int INIT_OUT__SIZE = 64;
    public static final int INIT_OUT__MAJOR = 0;
    public static final int INIT_OUT__MINOR = 4;
    public static final int INIT_OUT__MAX_READAHEAD = 8;
    public static final int INIT_OUT__FLAGS = 12;
    public static final int INIT_OUT__MAX_BACKGROUND = 16;
    public static final int INIT_OUT__CONGESTION_THRESHOLD = 18;
    public static final int INIT_OUT__MAX_WRITE = 20;
    public static final int INIT_OUT__TIME_GRAN = 24;
    public static final int INIT_OUT__MAX_PAGES = 28;
    public static final int INIT_OUT__FLAGS2 = 32;

    public static final int READ_IN__FH = 0;
    public static final int READ_IN__OFFSET = 8;
    public static final int READ_IN__SIZE_FIELD = 16;
    public static final int READ_IN__FLAGS = 32;

    public static final int ACCESS_IN__MASK = 0;
    public static final int INTERRUPT_IN__UNIQUE = 0;
    public static final int GETXATTR_IN__SIZE = 8;
    public static final int GETXATTR_IN__SIZE_FIELD = 0;
    public static final int GETXATTR_OUT__SIZE = 8;
    public static final int GETXATTR_OUT__SIZE_FIELD = 0;

    public static final int OPEN_OUT__SIZE = 16;
    public static final int OPEN_OUT__FH = 0;
    public static final int OPEN_OUT__OPEN_FLAGS = 8;

    public static final int GETATTR_IN__GETATTR_FLAGS = 0;
    public static final int GETATTR_IN__FH = 8;

    public static final int SETATTR_IN__VALID = 0;
    public static final int SETATTR_IN__FH = 8;
    public static final int SETATTR_IN__SIZE_FIELD = 16;
    public static final int SETATTR_IN__ATIME = 32;
    public static final int SETATTR_IN__MTIME = 40;
    public static final int SETATTR_IN__ATIMENSEC = 56;
    public static final int SETATTR_IN__MTIMENSEC = 60;
    public static final int SETATTR_IN__MODE = 68;
    public static final int SETATTR_IN__UID = 76;
    public static final int SETATTR_IN__GID = 80;

    public static final int OPEN_IN__FLAGS = 0;

    public static final int CREATE_IN__SIZE = 16;
    public static final int CREATE_IN__FLAGS = 0;
    public static final int CREATE_IN__MODE = 4;
    public static final int CREATE_IN__UMASK = 8;

    public static final int RELEASE_IN__FH = 0;

    public static final int FLUSH_IN__FH = 0;
    public static final int FLUSH_IN__LOCK_OWNER = 16;

    public static final int WRITE_IN__SIZE = 40;
    public static final int WRITE_IN__FH = 0;
    public static final int WRITE_IN__OFFSET = 8;
    public static final int WRITE_IN__SIZE_FIELD = 16;
    public static final int WRITE_IN__WRITE_FLAGS = 20;
    public static final int WRITE_IN__FLAGS = 32;

    public static final int WRITE_OUT__SIZE = 8;
    public static final int WRITE_OUT__SIZE_FIELD = 0;

    public static final int FSYNC_IN__FH = 0;
    public static final int FSYNC_IN__FSYNC_FLAGS = 8;

    public static final int FALLOCATE_IN__FH = 0;
    public static final int FALLOCATE_IN__OFFSET = 8;
    public static final int FALLOCATE_IN__LENGTH = 16;
    public static final int FALLOCATE_IN__MODE = 24;

    public static final int MKDIR_IN__SIZE = 8;
    public static final int MKDIR_IN__MODE = 0;
    public static final int MKDIR_IN__UMASK = 4;

    public static final int MKNOD_IN__SIZE = 16;
    public static final int MKNOD_IN__MODE = 0;
    public static final int MKNOD_IN__RDEV = 4;
    public static final int MKNOD_IN__UMASK = 8;

    public static final int LINK_IN__SIZE = 8;
    public static final int LINK_IN__OLDNODEID = 0;

    public static final int RENAME_IN__SIZE = 8;
    public static final int RENAME_IN__NEWDIR = 0;

    public static final int RENAME2_IN__SIZE = 16;
    public static final int RENAME2_IN__FLAGS = 8;

    public static final int SETXATTR_IN__SIZE_FIELD = 0;
    public static final int SETXATTR_IN__FLAGS = 4;

    public static final int LK_IN__FH = 0;
    public static final int LK_IN__OWNER = 8;
    public static final int LK_IN__LK = 16;
    public static final int LK_IN__LK_FLAGS = 40;

    public static final int FILE_LOCK__SIZE = 24;
    public static final int FILE_LOCK__START = 0;
    public static final int FILE_LOCK__END = 8;
    public static final int FILE_LOCK__TYPE = 16;

    public static final int FORGET_IN__NLOOKUP = 0;

    public static final int BATCH_FORGET_IN__SIZE = 8;
    public static final int BATCH_FORGET_IN__COUNT = 0;

    public static final int FORGET_ONE__SIZE = 16;
    public static final int FORGET_ONE__NODEID = 0;
    public static final int FORGET_ONE__NLOOKUP = 8;

    public static final int ATTR__INO = 0;
    public static final int ATTR__SIZE_FIELD = 8;
    public static final int ATTR__BLOCKS = 16;
    public static final int ATTR__ATIME = 24;
    public static final int ATTR__MTIME = 32;
    public static final int ATTR__CTIME = 40;
    public static final int ATTR__ATIMENSEC = 48;
    public static final int ATTR__MTIMENSEC = 52;
    public static final int ATTR__CTIMENSEC = 56;
    public static final int ATTR__MODE = 60;
    public static final int ATTR__NLINK = 64;
    public static final int ATTR__UID = 68;
    public static final int ATTR__GID = 72;
    public static final int ATTR__RDEV = 76;
    public static final int ATTR__BLKSIZE = 80;

    public static final int ENTRY_OUT__SIZE = 128;
    public static final int ENTRY_OUT__NODEID = 0;
    public static final int ENTRY_OUT__ENTRY_VALID = 16;
    public static final int ENTRY_OUT__ATTR_VALID = 24;
    public static final int ENTRY_OUT__ENTRY_VALID_NSEC = 32;
    public static final int ENTRY_OUT__ATTR_VALID_NSEC = 36;
    public static final int ENTRY_OUT__ATTR = 40;

    public static final int ATTR_OUT__SIZE = 104;
    public static final int ATTR_OUT__ATTR_VALID = 0;
    public static final int ATTR_OUT__ATTR_VALID_NSEC = 8;
    public static final int ATTR_OUT__ATTR = 16;

    public static final int DIRENT__INO = 0;
    public static final int DIRENT__OFF = 8;
    public static final int DIRENT__NAMELEN = 16;
    public static final int DIRENT__TYPE = 20;
    public static final int DIRENT__NAME = 24;

    public static final int KSTATFS__SIZE = 80;
    public static final int KSTATFS__BLOCKS = 0;
    public static final int KSTATFS__BFREE = 8;
    public static final int KSTATFS__BAVAIL = 16;
    public static final int KSTATFS__FILES = 24;
    public static final int KSTATFS__FFREE = 32;
    public static final int KSTATFS__BSIZE = 40;
    public static final int KSTATFS__NAMELEN = 44;
    public static final int KSTATFS__FRSIZE = 48;

    public static final int NOTIFY_INVAL_INODE_OUT__SIZE = 24;
    public static final int NOTIFY_INVAL_INODE_OUT__INO = 0;
    public static final int NOTIFY_INVAL_INODE_OUT__OFF = 8;
    public static final int NOTIFY_INVAL_INODE_OUT__LEN = 16;

    public static final int NOTIFY_INVAL_ENTRY_OUT__SIZE = 16;
    public static final int NOTIFY_INVAL_ENTRY_OUT__PARENT = 0;
    public static final int NOTIFY_INVAL_ENTRY_OUT__NAMELEN = 8;

    public static final int NOTIFY_STORE_OUT__SIZE = 24;
    public static final int NOTIFY_STORE_OUT__NODEID = 0;
    public static final int NOTIFY_STORE_OUT__SIZE_FIELD = 16;
    public static final int FUSE_NOTIFY_INVAL_INODE = 2;
    public static final int FUSE_NOTIFY_INVAL_ENTRY = 3;
    public static final int FUSE_NOTIFY_STORE = 4;

    public static final int FUSE_ASYNC_READ = 1;
    public static final int FUSE_POSIX_LOCKS = 1 << 1;
    public static final int FUSE_BIG_WRITES = 1 << 5;
    public static final int FUSE_DONT_MASK = 1 << 6;
    public static final int FUSE_FLOCK_LOCKS = 1 << 10;
    public static final int FUSE_AUTO_INVAL_DATA = 1 << 12;
    public static final int FUSE_DO_READDIRPLUS = 1 << 13;
    public static final int FUSE_ASYNC_DIO = 1 << 15;
    public static final int FUSE_NO_OPEN_SUPPORT = 1 << 17;
    public static final int FUSE_PARALLEL_DIROPS = 1 << 18;
    public static final int FUSE_HANDLE_KILLPRIV = 1 << 19;
    public static final int FUSE_POSIX_ACL = 1 << 20;
    public static final int FUSE_MAX_PAGES = 1 << 22;
    public static final int FUSE_CACHE_SYMLINKS = 1 << 23;
    public static final int FUSE_NO_OPENDIR_SUPPORT = 1 << 24;
    public static final int FUSE_HANDLE_KILLPRIV_V2 = 1 << 28;
    public static final int FUSE_INIT_EXT = 1 << 30;

    public static final int FOPEN_DIRECT_IO = 1;
    public static final int FOPEN_KEEP_CACHE = 1 << 1;
    public static final int FOPEN_CACHE_DIR = 1 << 3;
    public static final int FOPEN_NOFLUSH = 1 << 5;

    public static final int FATTR_MODE = 1;
    public static final int FATTR_UID = 1 << 1;
    public static final int FATTR_GID = 1 << 2;
    public static final int FATTR_SIZE = 1 << 3;
    public static final int FATTR_ATIME = 1 << 4;
    public static final int FATTR_MTIME = 1 << 5;
    public static final int FATTR_FH = 1 << 6;
    public static final int FATTR_ATIME_NOW = 1 << 7;
    public static final int FATTR_MTIME_NOW = 1 << 8;

    public static final int FUSE_GETATTR_FH = 1;
    public static final int FUSE_WRITE_CACHE = 1;
    public static final int FUSE_FSYNC_FDATASYNC = 1;
    public static final int FUSE_LK_FLOCK = 1;
    public static final int FUSE_COMPAT_SETXATTR_IN_SIZE = 8;

    private Wire() {}
}
