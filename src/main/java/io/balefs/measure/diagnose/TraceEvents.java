package io.balefs.measure.diagnose;

import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.ToDoubleFunction;
import java.util.regex.Pattern;

/**
 * Sorts one rank's events by what they stand for, and splits its steps. A collective is exposed while nothing computes,
 * as in Holistic Trace Analysis.
 */
final class TraceEvents {
    /** "checkpoint" within a longer name is usually the recomputing of activations. */
    private static final Pattern SAVING = Pattern.compile(
            "(?i)^(checkpoint|ckpt)(ing)?$|sav(e|ing).?(checkpoint|ckpt|model)|(checkpoint|ckpt).?sav|^torch\\.save"
                    + "|torch/(serialization|distributed/checkpoint/state_dict_saver)\\.py\\(\\d+\\): save$");

    private static final Pattern FETCHING = Pattern.compile("(?i)^data.?(wait|load(er|ing)?)$|train_dataloader_next$");
    private static final Pattern COLLECTIVE = Pattern.compile("^[nrh]ccl|ncclKernel|ncclDevKernel");
    private static final Set<String> ANNOTATIONS = Set.of("user_annotation", "python_function", "operator", "");

    private final Intervals.Builder data = new Intervals.Builder();
    private final Intervals.Builder saving = new Intervals.Builder();
    private final Intervals.Builder optimizer = new Intervals.Builder();
    private final Intervals.Builder collectives = new Intervals.Builder();
    private final Intervals.Builder kernels = new Intervals.Builder();
    private final Intervals.Builder operators = new Intervals.Builder();
    private final Intervals.Builder stepTimes = new Intervals.Builder();
    private final List<Step> firstSteps = new ArrayList<>();
    private long steps;
    private long first = Long.MAX_VALUE;
    private long last = Long.MIN_VALUE;
    private boolean hasGpu;
    private boolean launchesCollectives;

    private record Step(long start, long end) {}

    void add(String category, String name, long start, long end) throws UserError {
        // The GPU's timeline repeats the annotations, and "Trace" spans the profiler's own start-up.
        if (category.equals("gpu_user_annotation") || category.equals("trace")) {
            return;
        }
        first = Math.min(first, start);
        last = Math.max(last, end);
        if (category.equals("kernel")) {
            hasGpu = true;
            (COLLECTIVE.matcher(name).find() ? collectives : kernels).add(start, end);
        } else if (name.startsWith("aten::")) {
            operators.add(start, end);
        } else if (name.startsWith("ProfilerStep#")) {
            addStep(start, end);
        } else if (name.startsWith("enumerate(DataLoader)#")) {
            data.add(start, end);
        } else if (name.startsWith("Optimizer.")) {
            optimizer.add(start, end);
        } else if (name.startsWith("gloo:")) {
            collectives.add(start, end);
        } else if (name.startsWith("nccl:")) {
            launchesCollectives = true;
        } else if (ANNOTATIONS.contains(category) && SAVING.matcher(name).find()) {
            saving.add(start, end);
        } else if (ANNOTATIONS.contains(category) && FETCHING.matcher(name).find()) {
            data.add(start, end);
        }
    }

    private void addStep(long start, long end) throws UserError {
        stepTimes.add(start, end);
        if (steps++ < StepBreakdown.MAX_STALLS) {
            firstSteps.add(new Step(start, end));
        }
    }

    StepBreakdown split(int rank, Consumer<String> notes) throws UserError {
        if (first >= last) {
            throw new UserError("it has no timed events, so it is no trace of the PyTorch profiler");
        }
        if (steps == 0) {
            notes.accept(
                    "A trace has no ProfilerStep events, so all of it counts as one step; call step() on the profiler.");
            addStep(first, last);
        }
        Intervals span = stepTimes.build();
        long total = span.nanosWithin(first, last);
        if (total == 0) {
            throw new UserError("its steps take no time");
        }
        ToDoubleFunction<Intervals> share = times -> 100.0 * times.nanosWithin(span) / total;
        Intervals computing = (hasGpu ? kernels : operators).build();
        Intervals waiting = data.build();
        Intervals checkpoint = saving.build().minus(waiting);
        Intervals exposed = collectives.build().minus(computing).minus(checkpoint);
        Intervals lost = waiting.plus(checkpoint).plus(exposed);
        Intervals optimizing = optimizer.build().minus(lost);
        Intervals idle = hasGpu ? waiting.minus(computing) : waiting;
        boolean hidden = share.applyAsDouble(idle) < share.applyAsDouble(waiting) / 2;
        Intervals starved = hidden ? idle : waiting;
        if (hidden && share.applyAsDouble(waiting) >= Finding.MIN_PERCENT) {
            notes.accept(
                    "Most of a trace's data wait falls while the GPU still has work. Only the rest counts as a stall.");
        }

        Map<Phase, Double> percent = new EnumMap<>(Phase.class);
        Map.of(Phase.DATA_WAIT, data, Phase.CHECKPOINT, saving, Phase.OPTIMIZER, optimizer)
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
        if (hasGpu || !launchesCollectives) {
            percent.put(Phase.COLLECTIVES, share.applyAsDouble(exposed));
            percent.put(Phase.COMPUTE, share.applyAsDouble((hasGpu ? computing : span).minus(lost.plus(optimizing))));
        }
        if (!hasGpu) {
            notes.accept("A trace has no GPU events, so "
                    + (launchesCollectives
                            ? "its compute and its collectives are not recorded."
                            : "whatever is not waiting counts as compute."));
        }
        if (data.isEmpty()) {
            notes.accept(
                    "Data wait is not recorded: a trace has no DataLoader events. Wrap a custom loader in record_function(\"data_wait\").");
        }
        Intervals stalled = starved.plus(checkpoint);
        firstSteps.sort(Comparator.comparingLong(Step::start));
        return new StepBreakdown(
                rank,
                steps,
                total / 1e9,
                percent,
                share.applyAsDouble(waiting) - share.applyAsDouble(starved),
                steps > StepBreakdown.MAX_STALLS
                        ? List.of()
                        : firstSteps.stream()
                                .map(step -> stalled.nanosWithin(step.start, step.end) / 1e9)
                                .toList());
    }
}
