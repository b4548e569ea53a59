package io.balefs.measure.diagnose;

import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.function.ToDoubleFunction;
import java.util.regex.Pattern;

/**
 * Sorts the events of one rank's trace into phases, and works out each phase's share of the steps. A collective counts
 * as exposed while nothing computes, which is how Holistic Trace Analysis defines it.
 *
 * <p>Events overlap, so each moment goes to the first of these that covers it: data wait, checkpoint, exposed
 * collective, optimizer, compute. The exception is a moment that has both data wait and an exposed collective, which
 * counts for both.
 */
final class TraceEvents {
    /**
     * Matches the saving of a checkpoint. The word "checkpoint" within a longer name usually means activation
     * checkpointing, which recomputes and saves nothing.
     */
    private static final Pattern CHECKPOINT = Pattern.compile(
            "(?i)^(checkpoint|ckpt)(ing)?$|sav(e|ing).?(checkpoint|ckpt|model)|(checkpoint|ckpt).?sav|^torch\\.save"
                    + "|torch/(serialization|distributed/checkpoint/state_dict_saver)\\.py\\(\\d+\\): save$");

    private static final Pattern DATA_WAIT = Pattern.compile("(?i)^data.?(wait|load(er|ing)?)$|train_dataloader_next$");
    private static final Pattern COLLECTIVE = Pattern.compile("^[nrh]ccl|ncclKernel|ncclDevKernel");
    private static final Set<String> ANNOTATIONS = Set.of("user_annotation", "python_function", "operator", "");

    /** The categories, besides the annotations, that any trace can have. They are not a device's work. */
    private static final Set<String> HOST_CATEGORIES =
            Set.of("cpu_op", "python", "cpu_instant_event", "overhead", "external_correlation");

    /** Matches the categories of copies, and of the host's calls to a device. They show that the job uses a device. */
    private static final Pattern DEVICE_SUPPORT =
            Pattern.compile("(\\w+_)?(runtime|driver|sync|memcpy|memset)|cuda_(event|profiler_range)");

    private static final int MAX_NAMED_CATEGORIES = 5;

    private final Intervals.Builder dataWaits = new Intervals.Builder();
    private final Intervals.Builder checkpoints = new Intervals.Builder();
    private final Intervals.Builder optimizer = new Intervals.Builder();
    private final Intervals.Builder collectives = new Intervals.Builder();
    private final Intervals.Builder kernels = new Intervals.Builder();
    private final Intervals.Builder operators = new Intervals.Builder();
    private final Intervals.Builder unknownEvents = new Intervals.Builder();
    private final Set<String> unknownCategories = new TreeSet<>();
    private final Intervals.Builder stepTimes = new Intervals.Builder();
    private final List<Step> firstSteps = new ArrayList<>();
    private long steps;
    private long firstNanos = Long.MAX_VALUE;
    private long lastNanos = Long.MIN_VALUE;
    private boolean hasGpu;
    private boolean callsDevice;
    private boolean launchesCollectives;

    private record Step(long startNanos, long endNanos) {}

    void add(String category, String name, long start, long end) throws UserError {
        // The GPU's timeline repeats the host's annotations, and the "Trace" event spans the profiler's own start-up.
        if (category.endsWith("_user_annotation") || category.equals("trace")) {
            return;
        }
        firstNanos = Math.min(firstNanos, start);
        lastNanos = Math.max(lastNanos, end);
        if (category.equals("kernel")) {
            hasGpu = true;
            (COLLECTIVE.matcher(name).find() ? collectives : kernels).add(start, end);
        } else if (name.startsWith("aten::")) {
            operators.add(start, end);
        } else if (name.startsWith("ProfilerStep#")) {
            addStep(start, end);
        } else if (name.startsWith("enumerate(DataLoader)#")) {
            dataWaits.add(start, end);
        } else if (name.startsWith("Optimizer.")) {
            optimizer.add(start, end);
        } else if (name.startsWith("gloo:")) {
            collectives.add(start, end);
        } else if (name.startsWith("nccl:")) {
            launchesCollectives = true;
        } else if (ANNOTATIONS.contains(category) && CHECKPOINT.matcher(name).find()) {
            checkpoints.add(start, end);
        } else if (ANNOTATIONS.contains(category) && DATA_WAIT.matcher(name).find()) {
            dataWaits.add(start, end);
        } else if (!ANNOTATIONS.contains(category) && !HOST_CATEGORIES.contains(category)) {
            addDeviceEvent(category, start, end);
        }
    }

    private void addDeviceEvent(String category, long start, long end) throws UserError {
        if (DEVICE_SUPPORT.matcher(category).matches()) {
            callsDevice = true;
            return;
        }
        unknownEvents.add(start, end);
        if (unknownCategories.size() < MAX_NAMED_CATEGORIES) {
            unknownCategories.add(category);
        }
    }

    /** Beside kernels, unknown events matter only if they fill a large share of the steps in which no kernel runs. */
    DeviceCoverage deviceCoverage() throws UserError {
        if (unknownEvents.isEmpty()) {
            return hasGpu ? DeviceCoverage.KERNELS : DeviceCoverage.NONE;
        }
        Intervals span = stepTimes.build();
        long unexplained = unknownEvents
                .build()
                .minus(kernels.build())
                .minus(collectives.build())
                .nanosWithin(span);
        return hasGpu && 100.0 * unexplained < Finding.MIN_PERCENT * span.nanosWithin(firstNanos, lastNanos)
                ? DeviceCoverage.KERNELS
                : DeviceCoverage.UNKNOWN_EVENTS;
    }

    private void addStep(long start, long end) throws UserError {
        stepTimes.add(start, end);
        if (steps++ < StepBreakdown.MAX_STEPS_WITH_STALLS) {
            firstSteps.add(new Step(start, end));
        }
    }

    StepBreakdown breakdown(int rank, Consumer<String> notes) throws UserError {
        if (firstNanos >= lastNanos) {
            throw new UserError("it has no timed events, so it is no trace of the PyTorch profiler");
        }
        if (steps == 0) {
            notes.accept(
                    "A trace has no ProfilerStep events, so all of it counts as one step; call step() on the profiler.");
            addStep(firstNanos, lastNanos);
        }
        Intervals span = stepTimes.build();
        long total = span.nanosWithin(firstNanos, lastNanos);
        if (total == 0) {
            throw new UserError("its steps take no time");
        }
        ToDoubleFunction<Intervals> share = times -> 100.0 * times.nanosWithin(span) / total;
        Intervals computing = (hasGpu ? kernels : operators).build();
        Intervals waiting = dataWaits.build();
        Intervals checkpoint = checkpoints.build().minus(waiting);
        Intervals exposed = collectives.build().minus(computing).minus(checkpoint);
        Intervals lost = waiting.union(checkpoint).union(exposed);
        Intervals optimizing = optimizer.build().minus(lost);
        Intervals idle = hasGpu ? waiting.minus(computing) : waiting;
        boolean hidden = share.applyAsDouble(idle) < share.applyAsDouble(waiting) / 2;
        Intervals starved = hidden ? idle : waiting;
        if (hidden && share.applyAsDouble(waiting) >= Finding.MIN_PERCENT) {
            notes.accept(
                    "Most of a trace's data wait falls while the GPU still has work. Only the rest counts as a stall.");
        }

        Map<Phase, Double> percent = new EnumMap<>(Phase.class);
        Map.of(Phase.DATA_WAIT, dataWaits, Phase.CHECKPOINT, checkpoints, Phase.OPTIMIZER, optimizer)
                .forEach((phase, found) -> {
                    if (!found.isEmpty()) {
                        percent.put(
                                phase,
                                share.applyAsDouble(
                                        phase == Phase.DATA_WAIT
                                                ? waiting
                                                : phase == Phase.CHECKPOINT ? checkpoint : optimizing));
                    }
                });
        if (deviceCoverage() == DeviceCoverage.UNKNOWN_EVENTS) {
            notes.accept("A trace has device events that balefs does not know (" + String.join(", ", unknownCategories)
                    + "), so its compute and its collectives are not recorded.");
        } else if (!hasGpu && (launchesCollectives || callsDevice)) {
            notes.accept(
                    "A trace has no GPU events that show the GPU's work, so its compute and its collectives are not recorded.");
        } else {
            percent.put(Phase.COLLECTIVES, share.applyAsDouble(exposed));
            percent.put(Phase.COMPUTE, share.applyAsDouble((hasGpu ? computing : span).minus(lost.union(optimizing))));
            if (!hasGpu) {
                notes.accept("A trace has no GPU events, so whatever is not waiting counts as compute.");
            }
        }
        if (dataWaits.isEmpty()) {
            notes.accept(
                    "Data wait is not recorded: a trace has no DataLoader events. Wrap a custom loader in record_function(\"data_wait\").");
        }
        Intervals stalled = starved.union(checkpoint);
        firstSteps.sort(Comparator.comparingLong(Step::startNanos));
        return new StepBreakdown(
                rank,
                steps,
                total / 1e9,
                percent,
                share.applyAsDouble(waiting) - share.applyAsDouble(starved),
                steps > StepBreakdown.MAX_STEPS_WITH_STALLS
                        ? List.of()
                        : firstSteps.stream()
                                .map(step -> stalled.nanosWithin(step.startNanos, step.endNanos) / 1e9)
                                .toList());
    }
}
