package io.balefs.vfs;

/** What a name leads to. */
sealed interface Node permits Directory, FileNode, Node.Absent {
    /** The name is known not to exist. */
    enum Absent implements Node {
        ABSENT
    }
}
