package io.balefs.measure.probe;

/** What a thread was found doing. */
public enum ThreadActivity {
    /** On a processor, or waiting for one. */
    RUNNING,
    /** Waiting for something other than a file. */
    RESTING,
    /** Waiting for an open, a stat or a listing. */
    METADATA,
    READING,
    /** Waiting for a write, a sync or a change of names. */
    WRITING,
    /** Waiting for storage, in a call that this user may not see. */
    BLOCKED;

    public boolean isStorage() {
        return this != RUNNING && this != RESTING;
    }
}
