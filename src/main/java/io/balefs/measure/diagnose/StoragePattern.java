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
     * What to do about a pattern. A rung is one of the remedies that {@code balefs bench ladder} compares, or a change
     * to the storage itself.
     */
    record Remedy(String rung, String reason, List<String> commands) {}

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
                                "balefs serves this path already. Check that it has a pack; if so, try faster metadata storage",
                                List.of("balefs status", "balefs bench ladder --candidate NAME=COPY " + where))
                        : new Remedy(
                                "packed",
                                "Pack the files, and read them through the metadata cache",
                                List.of(
                                        "balefs pack " + where,
                                        "balefs run " + where + " -- COMMAND",
                                        "balefs bench ladder " + where));
            case BANDWIDTH ->
                new Remedy(
                        "staging",
                        "Stage the data on local disk, which helps from the second epoch if it fits; otherwise buy bandwidth",
                        List.of(
                                "balefs run --cache-dir LOCAL_DISK " + where + " -- COMMAND",
                                "balefs size --gpus N --sample-size SIZE --batch N --steps-per-second N"));
            case CHECKPOINT ->
                new Remedy(
                        "write-bandwidth",
                        "No cache speeds up writes. Save less often or in the background, or size storage for the burst",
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
