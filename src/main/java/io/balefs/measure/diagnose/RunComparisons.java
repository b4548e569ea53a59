package io.balefs.measure.diagnose;

import static java.util.Objects.requireNonNull;

import io.balefs.measure.report.Metric;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Draws conclusions from pairs of runs. Two runs are compared only if their labels differ in one condition: the state
 * of the caches, checkpoints, or the number of nodes.
 */
final class RunComparisons {

    private RunComparisons() {}

    static List<Finding> among(List<RunAnalysis> runs) {
        List<Finding> findings = new ArrayList<>();
        for (RunAnalysis one : runs) {
            RunLabel a = one.label();
            for (RunAnalysis other : runs) {
                RunLabel b = other.label();
                // The time of a step cannot be compared with the whole time, which a run without steps reports.
                if ((one.steps() == 0) != (other.steps() == 0) || one.seconds() == 0 || other.seconds() == 0) {
                    continue;
                }
                boolean sameCache = a.labelledCold() == b.labelledCold();
                boolean sameSaving = a.labelledCheckpointsOff() == b.labelledCheckpointsOff();
                boolean sameNodes = Objects.equals(a.nodes(), b.nodes());
                if (a.labelledCold() && b.labelledWarm() && sameNodes && (sameSaving || a.checkpoints() == null)) {
                    findings.add(byCache(one, other));
                } else if (!a.labelledCheckpointsOff() && b.labelledCheckpointsOff() && sameCache && sameNodes) {
                    findings.add(byCheckpoints(one, other));
                } else if (a.nodes() != null
                        && b.nodes() != null
                        && a.nodes() < b.nodes()
                        && sameCache
                        && sameSaving
                        && haveFewestAndMostNodes(a, b, runs)) {
                    findings.add(byNodes(one, other));
                }
            }
            if (a.labelledWarm() && a.labelledCheckpointsOff()) {
                remainingIdle(one).ifPresent(findings::add);
            }
        }
        return findings;
    }

    /** Whether these two have the fewest and the most nodes among the runs whose other conditions are the same. */
    private static boolean haveFewestAndMostNodes(RunLabel few, RunLabel many, List<RunAnalysis> runs) {
        return runs.stream()
                .map(RunAnalysis::label)
                .filter(label -> label.labelledCold() == few.labelledCold()
                        && label.labelledCheckpointsOff() == few.labelledCheckpointsOff())
                .map(RunLabel::nodes)
                .filter(Objects::nonNull)
                .allMatch(nodes -> nodes >= requireNonNull(few.nodes()) && nodes <= requireNonNull(many.nodes()));
    }

    private static Finding byCache(RunAnalysis cold, RunAnalysis warm) {
        Double coldWait = cold.get(Metric.DATA_WAIT_PERCENT);
        Double warmWait = warm.get(Metric.DATA_WAIT_PERCENT);
        double saved = coldWait == null || warmWait == null
                ? percentSaved(cold, warm)
                : coldWait - warmWait * warm.seconds() / cold.seconds();
        if (saved >= Finding.MIN_PERCENT) {
            StoragePattern pattern = cold.watched() == null
                    ? null
                    : new StorageEvidence(cold.watched(), cold.watched().threads()).pattern(false);
            return new Finding(
                    Bottleneck.STORAGE,
                    pattern,
                    saved,
                    true,
                    "Warm caches remove " + HumanFormat.percent(saved)
                            + " of the cold run's time, so that part is storage. Every epoch is cold if the dataset does not fit in memory.",
                    true);
        }
        return remark(
                warmWait != null && warmWait >= Finding.MIN_PERCENT
                        ? "The data wait stays when warm, so either decoding is the limit or the dataset does not fit in the caches."
                        : "Cold and warm runs take about as long, so reading is not the limit.");
    }

    private static Finding byCheckpoints(RunAnalysis on, RunAnalysis off) {
        double cost = percentSaved(on, off);
        return cost >= Finding.MIN_PERCENT
                ? new Finding(
                        Bottleneck.STORAGE,
                        StoragePattern.CHECKPOINT,
                        cost,
                        true,
                        "Turning checkpoints off removes " + HumanFormat.percent(cost) + " of the time.")
                : remark("Turning checkpoints off changes little.");
    }

    private static Finding byNodes(RunAnalysis few, RunAnalysis many) {
        double growth = percentSaved(many, few);
        String change = "From " + few.label().nodes() + " to " + many.label().nodes() + " nodes the "
                + (few.steps() == 0 ? "run" : "step") + " goes from " + HumanFormat.seconds(few.seconds()) + " to "
                + HumanFormat.seconds(many.seconds());
        Double before = storagePercent(few);
        Double after = storagePercent(many);
        if (growth < Finding.MIN_PERCENT) {
            return remark(change + ", so it scales.");
        }
        if (before == null || after == null) {
            return remark(change + ". Time the data wait too, to tell storage from the network.");
        }
        double inStorage = after - before * few.seconds() / many.seconds();
        return inStorage > growth / 2
                ? new Finding(
                        Bottleneck.STORAGE,
                        many.finding().pattern(),
                        after,
                        true,
                        change + ", mostly in I/O. Decoding does not slow down with more nodes; shared storage does.")
                : new Finding(
                        Bottleneck.NETWORK,
                        null,
                        growth - Math.max(0, inStorage),
                        true,
                        change + " while I/O stays flat, which points at the network.");
    }

    private static @Nullable Double storagePercent(RunAnalysis run) {
        return run.storagePercent() != null
                        || run.watched() == null
                        || !run.watched().showsWaits()
                ? run.storagePercent()
                : Double.valueOf(run.watched().threads().waitPercent());
    }

    /**
     * Explains the idle time of a warm run without checkpoints, which storage cannot have caused. If collectives were
     * timed and are small, the result is only a remark, because the run's own finding covers them.
     */
    private static Optional<Finding> remainingIdle(RunAnalysis run) {
        // The GPUs' mean includes start-up, shutdown and unused GPUs, so it must not outvote the run's own finding.
        Bottleneck bound = run.finding().bound();
        Double gpu = run.watched() == null || bound == Bottleneck.STORAGE || bound == Bottleneck.COMPUTE
                ? null
                : run.watched().get(Metric.UTILIZATION_PERCENT);
        Double network = run.networkPercent();
        double unexplained = run.figures()
                .getOrDefault(
                        Metric.IDLE_PERCENT,
                        gpu == null ? 0 : 100 - gpu - Objects.requireNonNullElse(storagePercent(run), 0.0));
        double idle = unexplained + (network == null ? 0 : network);
        String sentence = HumanFormat.percent(idle)
                + " of the time is still idle when warm with checkpoints off, which points at collectives or host synchronisation, not storage.";
        if (idle < Finding.MIN_PERCENT) {
            return Optional.empty();
        }
        return Optional.of(
                network == null || network >= Finding.MIN_PERCENT
                        ? new Finding(
                                Bottleneck.NETWORK, null, network == null ? idle : network, network != null, sentence)
                        : remark(sentence));
    }

    /** The share of the slow run's time that the fast run saves. */
    private static double percentSaved(RunAnalysis slow, RunAnalysis fast) {
        return 100 * (1 - fast.seconds() / slow.seconds());
    }

    /** A finding that is shown as evidence and names no bottleneck. */
    private static Finding remark(String sentence) {
        return new Finding(Bottleneck.UNKNOWN, null, 0, false, sentence);
    }
}
