package io.balefs.measure.diagnose;

import com.fasterxml.jackson.annotation.JsonValue;
import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.Locale;

/** The ways in which storage can hold a job back, each with its remedy. */
enum StoragePattern {
    METADATA("metadata on small files"),
    BANDWIDTH("streaming bandwidth"),
    CHECKPOINT("checkpoint bursts"),
    MODEL_LOAD("resume or model-load reads");

    final String description;

    /**
     * What to do about a pattern.
     *
     * @param rung the setup that the commands make, by its name in {@code balefs bench ladder}, or else a change to the
     *     storage itself
     * @param advice a sentence without its full stop
     */
    record Remedy(String rung, String advice, List<String> commands) {}

    StoragePattern(String description) {
        this.description = description;
    }

    @JsonValue
    String key() {
        return name().toLowerCase(Locale.ROOT);
    }

    /**
     * {@code path} is the directory in which the job waited, or empty if that is not known. {@code mounted} says that
     * balefs serves that directory already.
     */
    Remedy remedy(String path, boolean mounted) {
        String where = path.isEmpty()
                ? this == METADATA || this == BANDWIDTH ? "DATASET" : "DIR"
                : HumanFormat.shellWord(path);
        return switch (this) {
            case METADATA ->
                mounted
                        ? new Remedy(
                                "faster-metadata",
                                "Check that the balefs mount of this path has a pack; if it has, try faster metadata storage",
                                List.of(
                                        "balefs status",
                                        "balefs bench ladder --candidate faster-metadata=COPY " + where))
                        : new Remedy(
                                "staging",
                                "Pack the dataset, and read it through balefs",
                                List.of(
                                        "balefs pack " + where,
                                        "balefs run " + where + " -- COMMAND",
                                        "balefs bench ladder " + where));
            case BANDWIDTH ->
                new Remedy(
                        "staging",
                        "Read the dataset through balefs, with a copy on local disk, which helps from the second epoch if it fits; otherwise buy bandwidth",
                        List.of(
                                "balefs run --cache-dir LOCAL_DISK " + where + " -- COMMAND",
                                "balefs size --gpus N --sample-size SIZE --batch N --steps-per-second N"));
            case CHECKPOINT ->
                new Remedy(
                        "write-bandwidth",
                        "Save checkpoints less often or in the background, or size storage for the burst; no cache speeds up writes",
                        List.of(
                                "balefs bench checkpoint " + where + " --parameters N",
                                "balefs size --gpus N --parameters N --write-window 30s"));
            case MODEL_LOAD ->
                new Remedy(
                        "staging",
                        "Let each node fetch the files once and keep them on local disk",
                        List.of("balefs run " + where + " -- COMMAND", "balefs bench load FILE"));
        };
    }
}
