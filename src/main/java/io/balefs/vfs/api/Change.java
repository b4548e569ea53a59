package io.balefs.vfs.api;

import io.balefs.source.SourcePath;

/**
 * A change that one member of a group tells the others of. It is only a hint: each member asks the source itself.
 *
 * @param version for {@link Kind#FOUND}, the {@code versionDigest} of what the path leads to now; otherwise {@link #NO_VERSION}
 */
public record Change(Kind kind, SourcePath path, long version) {
    public static final long NO_VERSION = 0;

    /** How the member came to know. */
    public enum Kind {
        /** A check has found a file or a directory changed or gone. */
        FOUND,
        /** The member has created, renamed or removed the path. */
        NAME_WRITTEN,
        /** The member has changed the bytes or the attributes of what the path leads to. */
        EDITED,
        /** A user has run {@code balefs refresh} on the path. */
        REFRESHED,
        /** The source has a new pack. The path is the root. */
        NEW_PACK
    }

    public Change(Kind kind, SourcePath path) {
        this(kind, path, NO_VERSION);
    }
}
