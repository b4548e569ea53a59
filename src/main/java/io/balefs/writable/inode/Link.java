package io.balefs.writable.inode;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;

/** One name of an inode: the inodeId of a directory, and a name in that directory. */
public record Link(long parentId, Name name) {
    /** Makes a link from a name that came with a request, and throws if no file can have that name. */
    public static Link checked(long parentId, Name name) throws ErrnoException {
        if (!name.isValid()) {
            throw new ErrnoException(name.bytes().length > Name.MAX_BYTES ? Errno.ENAMETOOLONG : Errno.EINVAL);
        }
        return new Link(parentId, name);
    }
}
