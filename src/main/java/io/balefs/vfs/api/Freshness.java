package io.balefs.vfs.api;

/** How soon a change on the source must be seen. docs/semantics.md has the rule. */
public enum Freshness {
    /** Directories are checked once a TTL, files as the check rate allows. */
    AUTO,
    /** Directories and files are checked once a TTL. */
    STRICT,
    /** Nothing is checked until a refresh. */
    FROZEN
}
