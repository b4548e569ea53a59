package io.balefs.vfs.api;

/** How soon a change on the source must be seen. docs/semantics.md has the rule. */
public enum Freshness {
    /** Directories are checked once a TTL, files as the check rate allows. */
    AUTO,
    /** As {@link #AUTO} for a person at a shell. Under a job, directories too are checked as the check rate allows. */
    SAMPLED,
    /** As {@link #AUTO}, but installed packages are served from the pack for as long as no package has been changed. */
    ENVIRONMENT,
    /** Directories and files are checked once a TTL. */
    STRICT,
    /** Nothing is checked until a refresh. */
    FROZEN;

    /** Whether files are served unchecked when the budget for checks has run out. */
    public boolean hasOptionalChecks() {
        return this == AUTO || this == SAMPLED || this == ENVIRONMENT;
    }
}
