package io.balefs.pack.archive;

import java.io.IOException;

/** Reads one archive of one format. */
interface ArchiveFormat {
    void read(MemberVisitor visitor) throws IOException;

    /** Where the member that is being read starts, for error messages. */
    long offset();
}
