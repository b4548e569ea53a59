package io.balefs.measure.diagnose;

/**
 * Everything that watching a job showed. Only {@code observation} is saved with the result.
 *
 * @param whole the whole watch
 * @param afterStartUp the part of the watch after the job's start-up, which {@link JobHistory} finds; the whole watch
 *     if there was no start-up, or if too little followed it
 * @param training the same, but without the job's shutdown
 */
record WatchedJob(JobObservation observation, WatchedPeriod whole, WatchedPeriod afterStartUp, WatchedPeriod training) {
    /** The length of the start-up; 0 if it was too short to change the figures much. */
    double startUpSeconds() {
        return ifNotable(whole.seconds() - afterStartUp.seconds());
    }

    /** The length of the shutdown; 0 if it was too short to change the figures much. */
    double shutdownSeconds() {
        return ifNotable(afterStartUp.seconds() - training.seconds());
    }

    private double ifNotable(double seconds) {
        return 100 * seconds < Finding.MIN_PERCENT * whole.seconds() ? 0 : seconds;
    }
}
