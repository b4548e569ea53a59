package io.balefs.pack.archive;

import java.io.IOException;
import java.io.InputStream;

/** Receives the members of an archive in turn. */
public interface MemberVisitor {
    /**
     * Handles one member. The visitor need not read its data to the end.
     *
     * @throws ArchiveException to refuse the member; the archive's name and the offset are added to the message
     */
    void visit(ArchiveMember member, InputStream data) throws IOException;
}
