package io.balefs.pack;

import static io.balefs.pack.ManifestFields.as;
import static io.balefs.pack.ManifestFields.expect;
import static io.balefs.pack.ManifestFields.field;
import static io.balefs.pack.ManifestFields.size;
import static io.balefs.pack.ManifestFields.tree;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.util.UserError;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The file {@code manifest.json}, which names the other files of a pack. Replacing the manifest is what publishes a
 * pack. It is read with Jackson's streaming parser because a mount reads it while starting, when data binding would add
 * a fifth of a second.
 *
 * @param generation 32 hex digits, new for each pack that is written
 * @param audience a digest of the users who may read the pack, or {@link #NO_AUDIENCE}
 * @param complete whether the pack holds the whole tree, and so can be mounted standalone
 * @param startedAtMillis when the run that wrote the pack began; 0 if an earlier release wrote it
 * @param links null if the pack has no source, or an earlier release wrote it
 */
public record Manifest(
        String generation,
        Part index,
        List<Shard> shards,
        Recipe recipe,
        String audience,
        boolean complete,
        long startedAtMillis,
        @Nullable Links links,
        ChunkChecksums indexChecksums) {
    public static final int FORMAT = 1;
    public static final Name FILE = Name.of(ManifestFields.FILE_NAME);

    /** The audience of a pack that was made from archives, and so has no source whose readers it could describe. */
    public static final String NO_AUDIENCE = "";

    private static final int MAX_BYTES = 32 << 20;

    /** Every mount reads and keeps the whole manifest, so the shards of a larger pack get no {@link ChunkChecksums}. */
    private static final long MAX_CHECKSUMMED_BYTES = 2L << 40;

    /** The checksums of chunks must not take a pack of very many shards beyond {@link #MAX_BYTES}. */
    private static final int MAX_CHECKSUMMED_SHARDS = 100_000;

    private static final Pattern PLAIN_NAME = Pattern.compile("\\w[\\w.-]{0,249}");
    private static final Pattern GENERATION = Pattern.compile("[0-9a-f]{32}");

    /** A manifest that says nothing of the source's symlinks, and has no checksums of the index's chunks. */
    public Manifest(
            String generation,
            Part index,
            List<Shard> shards,
            Recipe recipe,
            String audience,
            boolean complete,
            long startedAtMillis) {
        this(generation, index, shards, recipe, audience, complete, startedAtMillis, null, ChunkChecksums.NONE);
    }

    /**
     * The symlinks that led outside the source when it was packed.
     *
     * @param source the source's real path at that time. The same links may lead elsewhere from another path
     */
    public record Links(String source, LinkSummary outside) {}

    /** A file in the pack directory. */
    public record Part(String name, long sizeBytes) {}

    /**
     * A tar file that holds packed files.
     *
     * @param payloadBytes what its files took when it was written, to judge how much of it is still in use
     * @param sumsBytes the size of its sums file, which has the checksums of its large files; 0 if it has none
     * @param external the path of a tar outside the pack that was indexed where it lies, or else empty
     * @param externalMtimeNanos the mtime of that tar when it was indexed
     */
    public record Shard(
            String name,
            long sizeBytes,
            long payloadBytes,
            long sumsBytes,
            String external,
            long externalMtimeNanos,
            ChunkChecksums chunkChecksums) {
        /** A shard that lies in the pack directory. */
        public static Shard internal(String name, long sizeBytes, long payloadBytes, long sumsBytes) {
            return new Shard(name, sizeBytes, payloadBytes, sumsBytes, "", 0, ChunkChecksums.NONE);
        }

        public Shard withChunkChecksums(ChunkChecksums checksums) {
            return new Shard(name, sizeBytes, payloadBytes, sumsBytes, external, externalMtimeNanos, checksums);
        }

        public boolean isExternal() {
            return !external.isEmpty();
        }

        public Part tar() {
            return new Part(name, sizeBytes);
        }

        public Part sums() {
            return new Part(name + ".sums", sumsBytes);
        }

        /** The shard's files in the pack directory. An external tar is not among them. */
        public List<Part> parts() {
            return Stream.concat(
                            isExternal() ? Stream.empty() : Stream.of(tar()),
                            sumsBytes > 0 ? Stream.of(sums()) : Stream.empty())
                    .toList();
        }
    }

    /**
     * The settings that the pack was written with, which the next run repeats unless the user changes them.
     *
     * @param freshness the freshness of mounts that name none, or empty
     */
    public record Recipe(long shardBytes, long maxFileBytes, List<String> excludes, String freshness) {
        public static final Recipe DEFAULT = new Recipe(256 << 20, PackEntry.MAX_SMALL_BYTES, List.of());

        public Recipe(long shardBytes, long maxFileBytes, List<String> excludes) {
            this(shardBytes, maxFileBytes, excludes, "");
        }
    }

    public Manifest withLinks(Links recorded) {
        return new Manifest(
                generation, index, shards, recipe, audience, complete, startedAtMillis, recorded, indexChecksums);
    }

    public Manifest withIndexChecksums(ChunkChecksums checksums) {
        return new Manifest(generation, index, shards, recipe, audience, complete, startedAtMillis, links, checksums);
    }

    /** What the packer recorded of the links that lead outside this directory; null if it recorded nothing for it. */
    public @Nullable LinkSummary outsideLinksOf(String directory) {
        return links != null && links.source().equals(directory) ? links.outside() : null;
    }

    public boolean isFromArchives() {
        return audience.equals(NO_AUDIENCE);
    }

    /** The shard that an index entry names. */
    public Shard shard(int number) throws PackFormatException {
        if (number >= shards.size()) {
            throw new PackFormatException("the index names a shard that the manifest does not");
        }
        return shards.get(number);
    }

    /** The pack's files in the pack directory, other than the manifest itself. */
    public List<Part> parts() {
        return Stream.concat(shards.stream().flatMap(shard -> shard.parts().stream()), Stream.of(index))
                .toList();
    }

    public long sizeBytes() {
        return shards.stream()
                        .mapToLong(shard -> shard.sizeBytes + shard.sumsBytes)
                        .sum()
                + index.sizeBytes;
    }

    /** Reads the manifest of a pack directory. */
    @MayRestart
    public static Manifest read(PosixSource pack) throws IOException {
        try (SourceFile file = pack.open(SourcePath.ROOT.child(FILE))) {
            return read(file);
        }
    }

    @MayRestart
    public static Manifest read(SourceFile file) throws IOException {
        Attributes attributes = file.version(false);
        if (!attributes.isRegular() || attributes.size() == 0 || attributes.size() > MAX_BYTES) {
            throw new PackFormatException(FILE + " is not a regular file of 1 byte to 32 MiB");
        }
        try (NativeBuffer text = NativeBuffer.allocate((int) attributes.size())) {
            return parse(text.toArray(0, file.read(0, text, 0, text.capacity())));
        }
    }

    public static Manifest parse(byte[] json) throws PackFormatException {
        Map<?, ?> top = tree(json);
        long format = field(top, "format", Long.class);
        if (format > FORMAT) {
            throw new PackFormatException.Newer(
                    "it has format " + format + ", newer than this balefs reads; upgrade balefs");
        }
        String generation = field(top, "generation", String.class);
        expect(format == FORMAT && GENERATION.matcher(generation).matches());
        List<Shard> shards = new ArrayList<>();
        for (Object shard : field(top, "shards", List.class)) {
            shards.add(shard(as(shard, Map.class)));
        }
        List<String> excludes = new ArrayList<>();
        for (Object glob : field(top, "exclude", List.class)) {
            excludes.add(as(glob, String.class));
        }
        Recipe recipe = new Recipe(
                size(top, "shard_size_bytes"),
                size(top, "max_file_size_bytes"),
                excludes,
                top.containsKey("freshness") ? field(top, "freshness", String.class) : "");
        return new Manifest(
                generation,
                part(field(top, "index", Map.class)),
                shards,
                recipe,
                field(top, "audience", String.class),
                field(top, "complete", Boolean.class),
                top.containsKey("started_at_millis") ? size(top, "started_at_millis") : 0,
                top.containsKey("outside_links") ? links(field(top, "outside_links", Map.class)) : null,
                chunkChecksums(field(top, "index", Map.class)));
    }

    private static ChunkChecksums chunkChecksums(Map<?, ?> fields) throws PackFormatException {
        return fields.containsKey("chunk_checksums")
                ? new ChunkChecksums(field(fields, "chunk_checksums", String.class))
                : ChunkChecksums.NONE;
    }

    private static Links links(Map<?, ?> fields) throws PackFormatException {
        List<LinkSummary.Destination> directories = new ArrayList<>();
        for (Object item : field(fields, "directories", List.class)) {
            Map<?, ?> directory = as(item, Map.class);
            directories.add(
                    new LinkSummary.Destination(field(directory, "path", String.class), size(directory, "links")));
        }
        return new Links(
                field(fields, "source", String.class),
                new LinkSummary(size(fields, "count"), directories, field(fields, "complete", Boolean.class)));
    }

    private static Part part(Map<?, ?> fields) throws PackFormatException {
        String name = field(fields, "name", String.class);
        expect(PLAIN_NAME.matcher(name).matches());
        return new Part(name, size(fields, "size_bytes"));
    }

    private static Shard shard(Map<?, ?> fields) throws PackFormatException {
        Part tar = part(fields);
        boolean external = fields.containsKey("external");
        expect(!external || field(fields, "external", String.class).startsWith("/"));
        return new Shard(
                tar.name,
                tar.sizeBytes,
                size(fields, "payload_bytes"),
                size(fields, "sums_bytes"),
                external ? field(fields, "external", String.class) : "",
                external ? field(fields, "external_mtime_nanoseconds", Long.class) : 0,
                chunkChecksums(fields));
    }

    public byte[] toJson() throws IOException {
        ByteArrayOutputStream json = new ByteArrayOutputStream();
        try (JsonGenerator out = new JsonFactory().createGenerator(json).useDefaultPrettyPrinter()) {
            out.writeStartObject();
            out.writeNumberField("format", FORMAT);
            out.writeStringField("generation", generation);
            out.writeNumberField("started_at_millis", startedAtMillis);
            out.writeBooleanField("complete", complete);
            out.writeStringField("audience", audience);
            out.writeNumberField("shard_size_bytes", recipe.shardBytes);
            out.writeNumberField("max_file_size_bytes", recipe.maxFileBytes);
            out.writeFieldName("exclude");
            out.writeArray(recipe.excludes.toArray(String[]::new), 0, recipe.excludes.size());
            if (!recipe.freshness.isEmpty()) {
                out.writeStringField("freshness", recipe.freshness);
            }
            if (links != null) {
                writeLinks(out, links);
            }
            out.writeObjectFieldStart("index");
            writePart(out, index, indexChecksums);
            out.writeEndObject();
            out.writeArrayFieldStart("shards");
            boolean checksummed = sizeBytes() <= MAX_CHECKSUMMED_BYTES && shards.size() <= MAX_CHECKSUMMED_SHARDS;
            for (Shard shard : shards) {
                out.writeStartObject();
                writePart(out, shard.tar(), checksummed ? shard.chunkChecksums : ChunkChecksums.NONE);
                out.writeNumberField("payload_bytes", shard.payloadBytes);
                out.writeNumberField("sums_bytes", shard.sumsBytes);
                if (shard.isExternal()) {
                    out.writeStringField("external", shard.external);
                    out.writeNumberField("external_mtime_nanoseconds", shard.externalMtimeNanos);
                }
                out.writeEndObject();
            }
            out.writeEndArray();
            out.writeEndObject();
            out.writeRaw('\n');
        }
        if (json.size() > MAX_BYTES) {
            throw new UserError("a manifest holds at most about 200,000 shards; use a larger --shard-size");
        }
        return json.toByteArray();
    }

    private static void writeLinks(JsonGenerator out, Links links) throws IOException {
        out.writeObjectFieldStart("outside_links");
        out.writeStringField("source", links.source());
        out.writeNumberField("count", links.outside().count());
        out.writeBooleanField("complete", links.outside().complete());
        out.writeArrayFieldStart("directories");
        for (LinkSummary.Destination directory : links.outside().directories()) {
            out.writeStartObject();
            out.writeStringField("path", directory.path());
            out.writeNumberField("links", directory.links());
            out.writeEndObject();
        }
        out.writeEndArray();
        out.writeEndObject();
    }

    private static void writePart(JsonGenerator out, Part part, ChunkChecksums checksums) throws IOException {
        out.writeStringField("name", part.name);
        out.writeNumberField("size_bytes", part.sizeBytes);
        if (!checksums.equals(ChunkChecksums.NONE)) {
            out.writeStringField("chunk_checksums", checksums.base64());
        }
    }
}
