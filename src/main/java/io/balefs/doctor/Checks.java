package io.balefs.doctor;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The results of the checks that have been made, in order. */
public final class Checks {
    private final List<Check> results = new ArrayList<>();

    /** The result of one check. {@code status} is "ok", "warning" or "failed". */
    public record Check(
            String name,
            String status,
            String finding,
            @Nullable String fix) {}

    Checks() {}

    void ok(String name, String finding) {
        results.add(new Check(name, "ok", finding, null));
    }

    void problem(String name, boolean fatal, @Nullable String finding, String fix) {
        results.add(new Check(name, fatal ? "failed" : "warning", String.valueOf(finding), fix));
    }

    List<Check> all() {
        return List.copyOf(results);
    }

    boolean noneFailed() {
        return results.stream().noneMatch(check -> check.status.equals("failed"));
    }
}
