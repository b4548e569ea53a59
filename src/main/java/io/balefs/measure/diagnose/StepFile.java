package io.balefs.measure.diagnose;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectReader;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.text.Normalizer;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.csv.CSVParser;
import org.jspecify.annotations.Nullable;

/**
 * Splits a step-timer file into rows of cells, without holding the file in memory. The file may be CSV with any common
 * separator, an aligned or Markdown table, or JSON Lines. Title lines, repeated headers, a row of units, summary rows
 * and an unfinished last line are tolerated. {@link StepTimers} interprets the cells.
 */
final class StepFile {
    private static final int MAX_TITLE_LINES = 200;
    private static final int MAX_LINES_OF_A_ROW = 50;
    private static final List<String> SEPARATORS = List.of(",", ";", "\t", "|", "  ", " ");
    /** A line without data, such as a table's rule, a code fence or a row of empty cells. */
    private static final Pattern DECORATION = Pattern.compile("[-=+|:,;\"`\\]\\s]*");

    private static final Pattern SUMMARY =
            Pattern.compile("(?i)(grand |sub)?(totals?|sum|mean|average|avg|median|min|max|std)\\b.*");

    /** Accepts what Python writes: NaN, and a printed dict with single quotes. */
    private static final ObjectReader LENIENT_JSON = Json.MAPPER
            .reader()
            .with(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
            .withFeatures(
                    JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS,
                    JsonReadFeature.ALLOW_SINGLE_QUOTES,
                    JsonReadFeature.ALLOW_TRAILING_COMMA);

    private final LineReader lines;
    private final Consumer<String> notes;
    private final RowConsumer rows;
    private int skippedLines;

    /** Receives each row's cells. */
    interface RowConsumer {
        void add(List<StepColumn> columns, List<String> cells, long line) throws UserError;
    }

    private StepFile(LineReader lines, RowConsumer rows, Consumer<String> notes) {
        this.lines = lines;
        this.rows = rows;
        this.notes = notes;
    }

    static void read(String path, RowConsumer rows, Consumer<String> notes) throws IOException {
        try (Fd file = Fd.open(path, Fd.O_RDONLY)) {
            new StepFile(new LineReader("it", FdStreams.input(file)), rows, notes).read();
        }
    }

    private void read() throws IOException {
        for (String line; lines.lineNumber() < MAX_TITLE_LINES && (line = lines.nextFilled()) != null; ) {
            if (line.strip().startsWith("{")) {
                readObjects(line);
                return;
            }
            String separator = separatorOf(line);
            if (separator != null) {
                readRows(line, separator);
                return;
            }
        }
        throw new UserError(
                "no header names the timers. It should be CSV with columns such as step_ms and data_wait_ms, or JSON Lines with such keys");
    }

    /**
     * The separator that splits the line into the most known headings, or null if the line is not a header. Spaces
     * count only if no other separator works, and only if the line has an underscore or a run of spaces, so that a
     * title is not taken for a header.
     */
    private static @Nullable String separatorOf(String line) {
        String best = null;
        long most = 0;
        for (String separator : SEPARATORS) {
            List<String> headings = cells(line, separator);
            long known = headings.stream()
                    .filter(heading -> StepColumn.of(heading).role() != StepColumn.Role.OTHER)
                    .count();
            boolean spaced = separator.startsWith(" ");
            if (known > most
                    && StepColumn.haveEnoughTimers(headings)
                    && (!spaced || (best == null && line.matches("[^,;|\t]*_[^,;|\t]*|.*\\S  +\\S.*")))) {
                best = separator;
                most = known;
            }
        }
        return best;
    }

    /** Splits a line into cells. Returns an empty list if a quote is left open. */
    private static List<String> cells(String line, String separator) {
        boolean spaced = separator.startsWith(" ");
        CSVFormat format = CSVFormat.DEFAULT
                .builder()
                .setDelimiter(spaced ? "\t" : separator)
                .setIgnoreSurroundingSpaces(true)
                .setTrailingData(true)
                .get();
        try (CSVParser parser =
                CSVParser.parse(spaced ? line.strip().replaceAll(separator + "+", "\t") : line, format)) {
            return parser.stream()
                    .findFirst()
                    .map(row -> row.stream()
                            .map(cell -> Normalizer.normalize(cell, Normalizer.Form.NFKC)
                                    .strip())
                            .toList())
                    .orElse(List.of());
        } catch (IOException | UncheckedIOException e) {
            return List.of();
        }
    }

    private void readRows(String header, String separator) throws IOException {
        List<String> headings = cells(header, separator);
        boolean begun = false;
        List<StepColumn> columns = StepColumn.ofHeader(headings);

        for (String line; (line = lines.nextFilled()) != null; ) {
            long number = lines.lineNumber();
            if (DECORATION.matcher(line).matches() || line.startsWith("#")) {
                continue;
            }
            // A title that mentions timers can look like a header, so the last header before the first row wins.
            String other = begun || number > MAX_TITLE_LINES ? null : separatorOf(line);
            if (other != null) {
                readRows(line, other);
                return;
            }
            begun = true;
            List<String> cells = row(line, separator, number);
            String first =
                    cells.stream().filter(cell -> !cell.isEmpty()).findFirst().orElse("");
            if (cells.equals(headings) || SUMMARY.matcher(first).matches()) {
                continue;
            }
            if (isUnits(cells, headings.size())) {
                columns = StepColumn.ofHeader(IntStream.range(0, headings.size())
                        .mapToObj(i -> headings.get(i) + (i < cells.size() ? " " + cells.get(i) : ""))
                        .toList());
                continue;
            }
            if (cells.stream().skip(columns.size()).anyMatch(cell -> !cell.isEmpty())) {
                throw new UserError(
                        "line " + number + " has " + cells.size() + " cells for " + columns.size() + " columns"
                                + (separator.equals(",") ? ". Decimal commas need quotes, or another separator" : ""));
            }
            if (columns.stream()
                            .skip(cells.size())
                            .anyMatch(column -> column.isTimer() && column.phase() != Phase.CHECKPOINT)
                    || cells.stream().filter(cell -> !cell.isEmpty()).count() == 1) {
                skip(number, first);
            } else {
                rows.add(columns, cells, number);
            }
        }
    }

    /** Whether the cells are a row under the header that gives the units. */
    private static boolean isUnits(List<String> cells, int columns) {
        return cells.size() <= columns
                && cells.stream().noneMatch(cell -> cell.chars().anyMatch(Character::isDigit))
                && cells.stream()
                        .anyMatch(cell -> StepColumn.secondsPerUnit(
                                        cell.replaceAll("\\P{L}", "").toLowerCase(Locale.ROOT))
                                > 0);
    }

    /** Splits a row into cells. A quoted cell can contain line ends, so this may read further lines. */
    private List<String> row(String first, String separator, long number) throws IOException {
        String text = first;
        for (int count = 0; count < MAX_LINES_OF_A_ROW; count++) {
            List<String> cells = cells(text, separator);
            String more = cells.isEmpty() ? lines.next() : null;
            if (!cells.isEmpty()) {
                return cells;
            }
            if (more == null) {
                break;
            }
            text += " " + more;
        }
        throw new UserError("a quote in line " + number + " is never closed");
    }

    private void readObjects(String first) throws IOException {
        boolean timed = false;
        List<String> lastKeys = List.of();
        List<StepColumn> columns = List.of();
        for (String line = first; line != null; line = lines.nextFilled()) {
            long number = lines.lineNumber();
            JsonNode object;
            try {
                object = LENIENT_JSON.readTree(line.replaceFirst(",\\s*$", ""));
            } catch (JsonProcessingException e) {
                if (!line.strip().startsWith("{")) {
                    if (!DECORATION.matcher(line).matches()) {
                        skip(number, line);
                    }
                    continue;
                }
                if (!timed || lines.nextFilled() != null) {
                    throw new UserError("line " + number + " is not one whole JSON object: "
                            + e.getOriginalMessage().lines().findFirst().orElse(""));
                }
                skip(number, line);
                return;
            }
            Map<String, String> values = new LinkedHashMap<>();
            flatten(object, values);
            List<String> keys = List.copyOf(values.keySet());
            columns = keys.equals(lastKeys) ? columns : StepColumn.ofHeader(keys);
            lastKeys = keys;
            if (columns.stream()
                    .anyMatch(column -> column.isTimer() && column.role() != StepColumn.Role.TOTAL_OR_CLOCK)) {
                timed = true;
                rows.add(columns, List.copyOf(values.values()), number);
            }
        }
        if (!timed) {
            throw new UserError("no key names a timer, as step_ms or data_wait_ms would; the last line has "
                    + String.join(", ", lastKeys));
        }
    }

    private static void flatten(JsonNode object, Map<String, String> values) {
        for (Map.Entry<String, JsonNode> entry : object.properties()) {
            if (entry.getValue().isObject()) {
                flatten(entry.getValue(), values);
            } else {
                values.put(
                        entry.getKey(),
                        entry.getValue().isNull() ? "" : entry.getValue().asText());
            }
        }
    }

    /**
     * Leaves out a line that is not a whole row, such as a log message or the line that a job was writing when it was
     * killed. The first three such lines get a note.
     */
    private void skip(long number, String text) {
        if (skippedLines++ < 3) {
            notes.accept("Line " + number + " of a step file is no whole row, and is left out: "
                    + text.substring(0, Math.min(40, text.length())));
        }
    }
}
