package io.balefs.vfs.meta;

/** What a name leads to. */
public sealed interface Node permits Directory, FileNode, Node.Absent {
    /** The name is known not to exist. */
    enum Absent implements Node {
        ABSENT
    }
}
