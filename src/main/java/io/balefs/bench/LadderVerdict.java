package io.balefs.bench;

import io.balefs.report.Case;
import io.balefs.report.Comparison;
import io.balefs.report.Draft;
import io.balefs.report.Estimate;
import io.balefs.report.Figure;
import io.balefs.sys.Words;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Says which rung to take. Cold and warm are judged apart; cold comes first, being the state of any large dataset. */
public final class LadderVerdict {
    private static final int HOURS_A_DAY = 24;

    private final Draft draft;
    private final Stakes stakes;
    private final int gpus;
    private final boolean triedCandidates;
    private final boolean bySamples;

    /**
     * What the user is after.
     *
     * @param gpus how many GPUs run this job; 0 for as many as were measured
     * @param price of one GPU for an hour; 0 if not known
     */
    public record Stakes(double targetPercent, int gpus, double price) {}

    /** A gain is judged by samples/s, or else by the time taken; never by utilization, which waiting can inflate. */
    LadderVerdict(Draft draft, Stakes stakes, int measuredGpus, boolean triedCandidates, boolean bySamples) {
        this.draft = draft;
        this.stakes = stakes;
        this.gpus = stakes.gpus > 0 ? stakes.gpus : measuredGpus;
        this.triedCandidates = triedCandidates;
        this.bySamples = bySamples;
    }

    void write() {
        draft.findings.put("target_percent", stakes.targetPercent);
        for (String state : List.of("cold", "warm")) {
            List<Case> rungs = draft.cases().stream()
                    .filter(row -> row.state().equals(state))
                    .toList();
            if (!rungs.isEmpty() && rungs.get(0).name().equals(Rung.RAW)) {
                draft.verdict.add((state.equals("cold") ? "Cold: " : "Warm: ")
                        + judge(rungs.get(0), rungs.subList(1, rungs.size())));
            }
        }
        if (draft.cases().stream().anyMatch(row -> row.values(Figure.SECONDS).size() == 1)) {
            draft.verdict.add("One trial gives no interval, so any difference may be noise; add --repeats.");
        }
        draft.findings.put(
                "rungs",
                draft.cases().stream()
                        .filter(row -> row.state().equals("cold"))
                        .map(LadderVerdict::summary)
                        .toList());
    }

    private static Map<String, Object> summary(Case rung) {
        Map<String, Object> figures = new LinkedHashMap<>(Map.of("name", rung.name()));
        rung.figures().forEach((figure, estimate) -> figures.put(figure.key(), estimate.mean()));
        return figures;
    }

    private String judge(Case raw, List<Case> others) {
        List<Case> faster = others.stream()
                .filter(rung -> gain(raw, rung).sign(Comparison.LEAST_CHANGE_PERCENT) > 0)
                .toList();
        List<String> slower = others.stream()
                .filter(rung -> gain(raw, rung).sign(Comparison.LEAST_CHANGE_PERCENT) < 0)
                .map(rung ->
                        rung.name() + " (by " + Words.percent(-gain(raw, rung).mean()) + ")")
                .toList();
        String slowerOnes = slower.isEmpty() ? "" : " These are slower than raw: " + String.join(", ", slower) + ".";
        if (faster.isEmpty()) {
            record(!others.isEmpty() && slower.size() == others.size() ? "slower" : "no gain", Rung.RAW, 0);
            boolean unsure =
                    others.stream().anyMatch(rung -> gain(raw, rung).mean() > 4 * Comparison.LEAST_CHANGE_PERCENT);
            return "no gain. "
                    + (reaches(raw)
                            ? "The raw path already gives " + utilization(raw) + "."
                            : unsure
                                    ? "Some rungs look faster, but the trials vary too much to tell; add --repeats."
                                    : "No rung is faster than the raw path"
                                            + (raw.has(Figure.UTILIZATION_PERCENT)
                                                    ? ", which gives " + utilization(raw)
                                                    : "")
                                            + ". " + nextRung())
                    + slowerOnes;
        }
        Case best = faster.stream()
                .max(Comparator.comparingDouble(rung -> gain(raw, rung).mean()))
                .orElseThrow();
        Optional<Case> enough = faster.stream().filter(this::reaches).findFirst();
        Case chosen = enough.orElseGet(() -> faster.stream()
                .filter(rung -> gain(rung, best).mean() < Comparison.LEAST_CHANGE_PERCENT)
                .findFirst()
                .orElseThrow());
        double speedup = 1 + gain(raw, chosen).mean() / 100;
        double hours = HOURS_A_DAY * gpus * (1 - 1 / speedup);
        record("gain", chosen.name(), hours);
        String effect = Words.number(speedup) + " times as fast as raw";
        String text = !chosen.has(Figure.UTILIZATION_PERCENT) || !raw.has(Figure.UTILIZATION_PERCENT)
                ? chosen.name() + " is the cheapest of the fastest rungs, " + effect + "."
                : (enough.isPresent()
                                ? chosen.name() + " is the cheapest rung that reaches "
                                        + Words.percent(stakes.targetPercent) + ": "
                                : "no rung reaches " + Words.percent(stakes.targetPercent)
                                        + ". The best for its cost is " + chosen.name() + ": ")
                        + utilization(chosen) + " against " + Words.percent(raw.mean(Figure.UTILIZATION_PERCENT)) + ", "
                        + effect + ".";
        return text
                + returned(hours)
                + (enough.isEmpty() && chosen.has(Figure.UTILIZATION_PERCENT) ? " " + nextRung() : "")
                + slowerOnes;
    }

    private Estimate gain(Case base, Case rung) {
        return Estimate.change(speeds(base), speeds(rung));
    }

    private List<Double> speeds(Case rung) {
        return bySamples
                ? rung.values(Figure.SAMPLES_PER_SECOND)
                : rung.values(Figure.SECONDS).stream()
                        .map(seconds -> 1 / seconds)
                        .toList();
    }

    private boolean reaches(Case rung) {
        return rung.has(Figure.UTILIZATION_PERCENT) && rung.mean(Figure.UTILIZATION_PERCENT) >= stakes.targetPercent;
    }

    private String utilization(Case rung) {
        return Words.percent(rung.mean(Figure.UTILIZATION_PERCENT))
                + (rung.gpus().isEmpty() && draft.isSimulated() ? " simulated" : "") + " utilization";
    }

    private String returned(double hours) {
        if (gpus == 0) {
            return " Give --gpus to see the GPU hours that this returns.";
        }
        return " That returns " + Words.number(hours) + " GPU hours a day on " + Words.count(gpus, "GPU", "GPUs")
                + (stakes.price > 0
                        ? ", worth " + Words.number(hours * stakes.price) + " at " + Words.number(stakes.price)
                                + " an hour."
                        : ".");
    }

    private String nextRung() {
        return triedCandidates
                ? "Next, try distributed metadata as a --candidate, unless the loader itself is the limit."
                : "Next, try faster metadata storage as a --candidate, unless the loader itself is the limit.";
    }

    /** The findings are those of the first state judged. */
    private void record(String outcome, String rung, double hours) {
        draft.findings.putIfAbsent("outcome", outcome);
        draft.findings.putIfAbsent("recommended_rung", rung);
        if (gpus > 0) {
            draft.findings.putIfAbsent("gpu_hours_returned_per_day", hours);
            if (stakes.price > 0) {
                draft.findings.putIfAbsent("money_returned_per_day", hours * stakes.price);
            }
        }
    }
}
