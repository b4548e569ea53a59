package io.balefs.measure.diagnose;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.io.JsonEOFException;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.util.UserError;
import java.io.BufferedInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.util.Locale;
import java.util.function.Consumer;
import java.util.zip.GZIPInputStream;
import org.apache.commons.io.input.BOMInputStream;

/**
 * Streams a PyTorch profiler trace, gzipped or not, into {@link TraceEvents}. Traces can be larger than the heap, so
 * only the current event is held there.
 */
final class TraceReader {
    private static final int GZIP_MAGIC = 0x1f8b;
    private static final int BUFFER_BYTES = 1 << 16;

    /** Stands for an event's start or duration that is absent or out of range. */
    private static final long NO_TIME = Long.MIN_VALUE;

    /**
     * Kineto, the profiler's library, does not escape the names of kernels, and writes some numbers that JSON does not
     * allow.
     */
    private static final JsonFactory JSON = JsonFactory.builder()
            .enable(
                    JsonReadFeature.ALLOW_UNESCAPED_CONTROL_CHARS,
                    JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS,
                    JsonReadFeature.ALLOW_TRAILING_COMMA)
            .build();

    private final TraceEvents events = new TraceEvents();
    private int rank = StepBreakdown.UNKNOWN_RANK;
    private int worldSize;

    /** {@code worldSize} is the job's number of ranks, or 0 if the trace does not give it. */
    record Trace(StepBreakdown breakdown, int worldSize, DeviceCoverage device) {}

    private TraceReader() {}

    static Trace read(String path, Consumer<String> notes) throws IOException {
        TraceReader reader = new TraceReader();
        try (Fd file = Fd.open(path, Fd.O_RDONLY);
                JsonParser json = JSON.createParser(text(decompressed(FdStreams.input(file))))) {
            reader.readDocument(json);
            return new Trace(
                    reader.events.breakdown(reader.rank, notes), reader.worldSize, reader.events.deviceCoverage());
        } catch (JsonEOFException | EOFException e) {
            throw new UserError(
                    "trace " + path + " is cut short; was the job ended while the profiler was writing it?");
        } catch (JsonProcessingException e) {
            throw new UserError("trace " + path + " is not valid JSON"
                    + (e.getLocation() == null
                            ? ""
                            : " at line " + e.getLocation().getLineNr()) + ": "
                    + e.getOriginalMessage().lines().findFirst().orElse(""));
        } catch (IOException e) {
            throw new UserError("cannot read trace " + path, e);
        }
    }

    private static InputStream decompressed(InputStream stream) throws IOException {
        InputStream in = new BufferedInputStream(stream, BUFFER_BYTES);
        in.mark(2);
        boolean gzipped = ((in.read() << 8) | in.read()) == GZIP_MAGIC;
        in.reset();
        return gzipped ? new GZIPInputStream(in, BUFFER_BYTES) : in;
    }

    /** A name can hold bytes that are not UTF-8. Decoding replaces them, where the JSON parser would refuse them. */
    private static Reader text(InputStream bytes) throws IOException {
        return new BackslashRepairReader(new InputStreamReader(
                BOMInputStream.builder().setInputStream(bytes).get(), UTF_8));
    }

    private void readDocument(JsonParser json) throws IOException {
        if (json.nextToken() == JsonToken.START_ARRAY) {
            readEvents(json);
            return;
        }
        for (String key; json.currentToken() != null && (key = json.nextFieldName()) != null; ) {
            JsonToken value = json.nextToken();
            if (key.equals("traceEvents") && value == JsonToken.START_ARRAY) {
                readEvents(json);
            } else if (key.equals("distributedInfo") && value == JsonToken.START_OBJECT) {
                readDistributedInfo(json);
            } else {
                json.skipChildren();
            }
        }
    }

    private void readDistributedInfo(JsonParser json) throws IOException {
        for (String key; (key = json.nextFieldName()) != null; json.skipChildren()) {
            json.nextToken();
            rank = key.equals("rank") ? json.getValueAsInt(StepBreakdown.UNKNOWN_RANK) : rank;
            worldSize = key.equals("world_size") ? json.getValueAsInt() : worldSize;
        }
    }

    private void readEvents(JsonParser json) throws IOException {
        for (JsonToken token; (token = json.nextToken()) != JsonToken.END_ARRAY; ) {
            if (token == JsonToken.START_OBJECT) {
                readEvent(json);
            } else {
                json.skipChildren();
            }
        }
    }

    private void readEvent(JsonParser json) throws IOException {
        boolean complete = false;
        String category = "";
        String name = "";
        long start = NO_TIME;
        long duration = NO_TIME;
        for (String key; (key = json.nextFieldName()) != null; json.skipChildren()) {
            json.nextToken();
            switch (key) {
                case "ph" -> complete = json.getValueAsString("").equals("X");
                case "cat" -> category = json.getValueAsString("");
                case "name" -> name = json.getValueAsString("");
                case "ts" -> start = nanos(json);
                case "dur" -> duration = nanos(json);
                default -> {}
            }
        }
        if (complete && start != NO_TIME && duration >= 0 && start + duration >= start) {
            events.add(category.toLowerCase(Locale.ROOT), name, start, start + duration);
        }
    }

    /**
     * Converts the current value from microseconds. Nanoseconds since 1970 do not fit in a double exactly, so the whole
     * part and the fraction are scaled separately.
     */
    private static long nanos(JsonParser json) throws IOException {
        double micros = json.getValueAsDouble(Double.NaN);
        return Math.abs(micros) < 9e15
                ? ((long) micros) * 1000 + Math.round((micros - (double) (long) micros) * 1000)
                : NO_TIME;
    }
}
