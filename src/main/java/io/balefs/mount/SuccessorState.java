package io.balefs.mount;

import io.balefs.sys.Host;
import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * What a daemon leaves with its supervisor for its successor, which is the daemon that starts after a crash or {@code
 * balefs restart}. The supervisor keeps the state as words, and gives them to {@code balefs resume} as its arguments.
 *
 * <p>Each word is {@code --KEY=VALUE}. {@code --mount=ID} starts the words of one mount, and every key that is not named
 * in this file is a {@link MountOption}. A successor may be a later release than its predecessor, so every key keeps its
 * meaning for good. The first releases had one mount, and wrote its words without {@code --mount}.
 */
public record SuccessorState(List<SavedMount> mounts, JobOutputs job) {
    private static final String MOUNT = "mount";
    private static final String RESULT = "result";
    private static final String REPORT = "report";
    private static final String CLOSING_LINES = "closing-lines";
    private static final String SOURCE = "source";
    private static final String MOUNT_POINT = "mountpoint";
    private static final String DEVICE = "device";
    private static final String SLOT = "slot";
    private static final String STANDALONE = "alone";
    private static final String NODES = "nodes";

    /**
     * One mount that is being served.
     *
     * @param id the number under which the supervisor keeps the mount's descriptors
     * @param spec with real paths, and with the cache directory that the mount really uses
     * @param device the mount's device number, as "major:minor"
     * @param slot the name of the directory in the cache that holds the mount's index; null if the index is in memory
     * @param standalone whether the source is itself a pack; null if the predecessor's release did not say
     */
    public record SavedMount(
            int id,
            MountSpec spec,
            String device,
            @Nullable String slot,
            @Nullable Boolean standalone) {}

    /**
     * What the daemon of {@code balefs run} writes when the job ends.
     *
     * @param resultFile where a job that is part of a rollout records its result
     * @param reportFile the file of {@code --report}
     */
    public record JobOutputs(
            @Nullable String resultFile, @Nullable String reportFile, boolean closingLines) {
        public static final JobOutputs NONE = new JobOutputs(null, null, false);
    }

    public List<String> toWords() {
        List<String> words = new ArrayList<>();
        add(words, RESULT, job.resultFile);
        add(words, REPORT, job.reportFile);
        add(words, CLOSING_LINES, job.closingLines ? true : null);
        for (SavedMount mount : mounts) {
            add(words, MOUNT, mount.id);
            add(words, SOURCE, mount.spec.source());
            add(words, MOUNT_POINT, mount.spec.mountPoint());
            add(words, DEVICE, mount.device);
            add(words, SLOT, mount.slot);
            add(words, STANDALONE, mount.standalone);
            add(words, NODES, mount.spec.nodes());
            mount.spec.options().forEach((name, texts) -> texts.forEach(text -> add(words, name, text)));
        }
        return words;
    }

    private static void add(List<String> words, String key, @Nullable Object value) {
        if (value != null) {
            words.add("--" + key + "=" + value);
        }
    }

    public static SuccessorState parse(List<String> words) throws UserError {
        Map<String, String> job = new HashMap<>();
        List<Map<String, List<String>>> groups = new ArrayList<>();
        for (String word : words) {
            int equals = word.indexOf('=');
            if (!word.startsWith("--") || equals < 0) {
                throw new UserError("cannot resume: '" + word + "' is not --KEY=VALUE");
            }
            String key = word.substring(2, equals);
            String value = word.substring(equals + 1);
            if (List.of(RESULT, REPORT, CLOSING_LINES).contains(key)) {
                job.put(key, value);
                continue;
            }
            if (key.equals(MOUNT) || groups.isEmpty()) {
                groups.add(new HashMap<>());
            }
            groups.get(groups.size() - 1)
                    .computeIfAbsent(key, unused -> new ArrayList<>())
                    .add(value);
        }
        List<SavedMount> mounts = new ArrayList<>();
        for (Map<String, List<String>> group : groups) {
            mounts.add(parseMount(group));
        }
        return new SuccessorState(
                mounts, new JobOutputs(job.get(RESULT), job.get(REPORT), job.containsKey(CLOSING_LINES)));
    }

    /** Removes the keys that describe the mount from {@code values}, and takes the rest for options. */
    private static SavedMount parseMount(Map<String, List<String>> values) throws UserError {
        int id = take(values, MOUNT).map(Integer::parseInt).orElse(0);
        String source = require(values, SOURCE);
        String mountPoint = require(values, MOUNT_POINT);
        String device = require(values, DEVICE);
        String slot = take(values, SLOT).orElse(null);
        Boolean standalone = take(values, STANDALONE).map(Boolean::valueOf).orElse(null);
        int nodes = take(values, NODES).map(Integer::parseInt).orElseGet(() -> NodeCount.of(Host::variable, List.of()));
        return new SavedMount(id, new MountSpec(source, mountPoint, values, nodes), device, slot, standalone);
    }

    private static Optional<String> take(Map<String, List<String>> values, String key) {
        return Optional.ofNullable(values.remove(key)).map(texts -> texts.get(0));
    }

    private static String require(Map<String, List<String>> values, String key) throws UserError {
        return take(values, key).orElseThrow(() -> new UserError("cannot resume: --" + key + " is missing"));
    }
}
