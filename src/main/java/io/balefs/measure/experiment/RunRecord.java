package io.balefs.measure.experiment;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.measure.probe.StorageLoad;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The result file of one {@code balefs run}. The components are JSON keys, which docs/formats.md describes.
 *
 * @param mountFailed whether the run was meant to be treated, but ran raw because the mount failed
 * @param job the job id, which is the same for all the job's ranks
 * @param exitStatus null until the run has ended, as are the duration and the measurements
 * @param gpus the UUIDs of the GPUs that the daemon could see
 * @param stepGpuCount how many GPUs Slurm gave the run's step on this node; null outside a step
 * @param storage what the whole node asked of the source's filesystem during the run
 * @param mount what balefs asked of that filesystem
 * @param missing what could not be measured, and why
 */
record RunRecord(
        int schema,
        String kind,
        String experiment,
        String arm,
        boolean raw,
        boolean mountFailed,
        String workload,
        String job,
        String host,
        long startedAtMillis,
        @Nullable Double durationSeconds,
        @Nullable Integer exitStatus,
        List<String> gpus,
        @Nullable Integer stepGpuCount,
        @Nullable Double gpuUtilizationPercent,
        @Nullable StorageLoad storage,
        @Nullable StorageLoad mount,
        List<String> missing) {
    static final String KIND = "experiment run";

    private static final int MAX_BYTES = 1 << 20;

    static RunRecord read(String path) throws IOException {
        try {
            JsonNode json = Json.MAPPER.readTree(LineReader.read(path, MAX_BYTES));
            if (json.path("schema").asInt() > Json.SCHEMA) {
                throw new UserError("it was written by a newer balefs");
            }
            boolean whole = Stream.of("experiment", "arm", "workload", "job")
                            .allMatch(key -> json.path(key).isTextual())
                    && json.path("gpus").isArray();
            if (!json.path("kind").asText().equals(KIND) || !whole) {
                throw new UserError("it is not the result of a run");
            }
            return Json.MAPPER.treeToValue(json, RunRecord.class);
        } catch (JsonProcessingException e) {
            throw new UserError("it is not whole JSON of that kind");
        }
    }
}
