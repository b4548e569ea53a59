package io.balefs.pack;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import io.balefs.source.Source;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Names the files that make up the current pack. It is read with the streaming parser because a mount reads it while
 * starting, when data binding would add a fifth of a second.
 *
 * @param generation 32 hex digits, new for each pack written
 */
public record Manifest(String generation, Part index, List<Part> shards) {
    public static final int FORMAT = 1;
    public static final Name FILE = Name.of("manifest.json");

    private static final int MOST_BYTES = 32 << 20;
    private static final Pattern PLAIN_NAME = Pattern.compile("\\w[\\w.-]{0,254}");
    private static final Pattern GENERATION = Pattern.compile("[0-9a-f]{32}");

    /** A file in the pack directory. */
    public record Part(String name, long sizeBytes) {}

    /** The shards and the index. */
    public List<Part> parts() {
        return Stream.concat(shards.stream(), Stream.of(index)).toList();
    }

    /** Reads the manifest of a pack directory. */
    public static Manifest read(Source pack) throws IOException {
        try (SourceFile file = pack.open(SourcePath.ROOT.child(FILE))) {
            Attributes attributes = file.version(false);
            if (!attributes.isRegular() || attributes.size() == 0 || attributes.size() > MOST_BYTES) {
                throw new PackDamage(FILE + " is not a regular file of 1 byte to 32 MiB");
            }
            try (NativeBuffer text = NativeBuffer.allocate((int) attributes.size())) {
                return parse(text.toArray(0, file.read(0, text, 0, text.capacity())));
            }
        }
    }

    static Manifest parse(byte[] json) throws PackDamage {
        long format = 0;
        String generation = "";
        Part index = null;
        List<Part> shards = new ArrayList<>();
        try (JsonParser in = new JsonFactory().createParser(json)) {
            expect(in.nextToken() == JsonToken.START_OBJECT);
            for (String field; (field = in.nextFieldName()) != null; ) {
                in.nextToken();
                switch (field) {
                    case "format" -> format = supported(in.getLongValue());
                    case "generation" -> generation = in.getText();
                    case "index" -> index = parsePart(in);
                    case "shards" -> {
                        expect(in.isExpectedStartArrayToken());
                        while (in.nextToken() != JsonToken.END_ARRAY) {
                            shards.add(parsePart(in));
                        }
                    }
                    default -> {}
                }
                in.skipChildren();
            }
        } catch (PackDamage e) {
            throw e;
        } catch (IOException e) {
            String reason = e instanceof JsonProcessingException bad ? bad.getOriginalMessage() : e.getMessage();
            throw new PackDamage(FILE + " is damaged: " + reason);
        }
        expect(format == FORMAT
                && index != null
                && GENERATION.matcher(generation).matches());
        return new Manifest(generation, requireNonNull(index), shards);
    }

    private static long supported(long format) throws PackDamage {
        if (format > FORMAT) {
            throw new PackDamage("it has format " + format + ", newer than this balefs reads; upgrade balefs");
        }
        return format;
    }

    private static Part parsePart(JsonParser in) throws IOException {
        String name = "";
        long size = -1;
        expect(in.isExpectedStartObjectToken());
        for (String field; (field = in.nextFieldName()) != null; ) {
            in.nextToken();
            if (field.equals("name")) {
                name = in.getText();
            } else if (field.equals("size_bytes")) {
                size = in.getLongValue();
            }
            in.skipChildren();
        }
        expect(size >= 0 && PLAIN_NAME.matcher(name).matches());
        return new Part(name, size);
    }

    private static void expect(boolean condition) throws PackDamage {
        if (!condition) {
            throw new PackDamage(FILE + " is damaged: a field is missing or has an invalid value");
        }
    }

    void write(OutputStream stream) throws IOException {
        try (JsonGenerator out = new JsonFactory().createGenerator(stream).useDefaultPrettyPrinter()) {
            out.writeStartObject();
            out.writeNumberField("format", FORMAT);
            out.writeStringField("generation", generation);
            out.writeFieldName("index");
            writePart(out, index);
            out.writeArrayFieldStart("shards");
            for (Part shard : shards) {
                writePart(out, shard);
            }
            out.writeEndArray();
            out.writeEndObject();
            out.writeRaw('\n');
        }
    }

    private static void writePart(JsonGenerator out, Part part) throws IOException {
        out.writeStartObject();
        out.writeStringField("name", part.name);
        out.writeNumberField("size_bytes", part.sizeBytes);
        out.writeEndObject();
    }
}
