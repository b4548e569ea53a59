package io.balefs.pack;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/** Reads a manifest's JSON into maps and lists, and takes typed fields from them. Anything unexpected counts as damage. */
final class ManifestFields {
    static final String FILE_NAME = "manifest.json";

    private static final int MAX_VALUES = 2_000_000;
    private static final int MAX_DEPTH = 16;

    private ManifestFields() {}

    static long size(Map<?, ?> fields, String key) throws PackFormatException {
        long size = field(fields, key, Long.class);
        expect(size >= 0);
        return size;
    }

    static <T> T field(Map<?, ?> fields, String key, Class<T> type) throws PackFormatException {
        return as(fields.get(key), type);
    }

    static <T> T as(@Nullable Object value, Class<T> type) throws PackFormatException {
        expect(type.isInstance(value));
        return type.cast(requireNonNull(value));
    }

    static void expect(boolean condition) throws PackFormatException {
        if (!condition) {
            throw new PackFormatException(FILE_NAME + " is damaged: a field is missing or has an invalid value");
        }
    }

    static Map<?, ?> tree(byte[] json) throws PackFormatException {
        try (JsonParser in = new JsonFactory().createParser(json)) {
            return as(value(in, in.nextToken(), 0, new AtomicInteger()), Map.class);
        } catch (PackFormatException e) {
            throw e;
        } catch (IOException e) {
            throw new PackFormatException(FILE_NAME + " is damaged: "
                    + (e instanceof JsonProcessingException bad ? bad.getOriginalMessage() : e.getMessage()));
        }
    }

    /** Reads one JSON value as a map, a list, a Long, a Boolean or a String, within the limits on depth and size. */
    private static Object value(JsonParser in, @Nullable JsonToken token, int depth, AtomicInteger values)
            throws IOException {
        expect(token != null && depth < MAX_DEPTH && values.incrementAndGet() <= MAX_VALUES);
        if (token == JsonToken.START_OBJECT) {
            Map<String, Object> fields = new HashMap<>();
            for (String key; (key = in.nextFieldName()) != null; ) {
                fields.put(key, value(in, in.nextToken(), depth + 1, values));
            }
            return fields;
        }
        if (token == JsonToken.START_ARRAY) {
            List<Object> items = new ArrayList<>();
            while (in.nextToken() != JsonToken.END_ARRAY) {
                items.add(value(in, in.currentToken(), depth + 1, values));
            }
            return items;
        }
        return token == JsonToken.VALUE_NUMBER_INT
                ? in.getLongValue()
                : requireNonNull(token).isBoolean() ? in.getBooleanValue() : in.getText();
    }
}
