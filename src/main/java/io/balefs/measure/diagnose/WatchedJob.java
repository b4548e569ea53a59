package io.balefs.measure.diagnose;

/**
 * Everything that watching a job showed. Only {@code observation} is saved with the result.
 *
 * @param whole the whole watch
 * @param training the part of the watch after the job's start-up, which {@link JobHistory} finds; the whole watch if
 *     there was no start-up, or if too little followed it
 */
record WatchedJob(JobObservation observation, WatchedPeriod whole, WatchedPeriod training) {
    /** The length of the start-up; 0 if it was too short to change the figures much. */
    double startUpSeconds() {
        double seconds = whole.seconds() - training.seconds();
        return 100 * seconds < Finding.MIN_PERCENT * whole.seconds() ? 0 : seconds;
    }
}
