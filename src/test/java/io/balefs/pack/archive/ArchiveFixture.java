package io.balefs.pack.archive;

import io.balefs.sys.Attributes;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.zip.CRC32;
import java.util.zip.CheckedOutputStream;

/** Reads archives without making a pack of them, which is many times faster than an import. */
public final class ArchiveFixture {
    private ArchiveFixture() {}

    /** {@code files} has the size and the CRC-32 of each regular file, by its name. {@code notes} is one text. */
    public record Contents(Map<String, String> files, String notes) {}

    public static Contents read(List<Path> paths) throws IOException {
        List<ArchiveSource> archives =
                ArchiveParts.group(paths.stream().map(Path::toString).toList(), false);
        ArchiveReader reader = new ArchiveReader(archives, 64L << 30);
        Map<String, String> files = new TreeMap<>();
        for (ArchiveSource archive : archives) {
            reader.read(archive, position -> {}, (member, data) -> {
                if (member.type() == Attributes.REGULAR) {
                    CheckedOutputStream out = new CheckedOutputStream(OutputStream.nullOutputStream(), new CRC32());
                    files.put(
                            member.name(),
                            data.transferTo(out) + " " + out.getChecksum().getValue());
                }
            });
        }
        return new Contents(files, String.join(" ", reader.notes().sentences()));
    }
}
