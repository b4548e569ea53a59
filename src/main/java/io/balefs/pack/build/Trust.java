package io.balefs.pack.build;

/** How much the packer must check before it keeps an entry that an earlier run packed. */
sealed interface Trust {
    /** The entry is kept if a stat of the file gives the packed attributes. */
    record IfUnchanged() implements Trust {}

    /**
     * The file's bytes and permissions must be checked even if its attributes have not changed. The entry was recovered
     * from a shard, or was packed for another audience.
     */
    record Suspect() implements Trust {}

    /**
     * Another task of this job, or an earlier run of this background series, has checked the file.
     * The entry is kept without a stat if this task has listed the
     * same version of the directory, and is otherwise treated like {@link IfUnchanged}.
     *
     * @param directoryVersion the digest of the version of the directory that the other task listed
     */
    record CheckedByThisJob(long directoryVersion) implements Trust {}
}
