package io.balefs.pack.build;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.pack.archive.Archive;
import io.balefs.pack.archive.ArchiveMember;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.io.IOException;
import java.io.OutputStream;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Reads a pack's shards again, when its index is lost. */
public final class ShardScanner {
    /** Takes a member with where its bytes are, and its checksum as an entry has it. */
    public interface Visitor {
        void visit(ArchiveMember member, long offset, int crc) throws IOException;
    }

    private ShardScanner() {}

    /** The manifest's shards or, without one, all that are there and that no packer is working on, oldest first. */
    public static List<Manifest.Shard> shardsOf(PackDirectory directory, @Nullable Manifest manifest)
            throws IOException {
        if (manifest != null) {
            return manifest.shards();
        }
        List<Name> workshops = directory.names(PackNames.WORK);
        Map<Manifest.Shard, Long> written = new LinkedHashMap<>();
        for (Name name : directory.names(PackNames.SHARD)) {
            if (workshops.stream()
                    .noneMatch(workshop ->
                            name.toString().contains(workshop.toString().substring("work".length())))) {
                Attributes file = directory.fd.stat(name, Fd.NOFOLLOW, 0);
                written.put(new Manifest.Shard(name.toString(), file.size(), 0, 0, "", 0), file.mtimeNanos());
            }
        }
        return written.entrySet().stream()
                .sorted(Map.Entry.comparingByValue())
                .map(Map.Entry::getKey)
                .toList();
    }

    /** Returns the shard as it was found. Large members go by the sums that were written with it. */
    public static Manifest.Shard read(PackDirectory directory, Manifest.Shard shard, Visitor visitor)
            throws IOException {
        ChecksumWriter checksums = new ChecksumWriter(OutputStream::nullOutputStream);
        Archive.read(
                shard.external().isEmpty() ? directory.path + "/" + shard.name() : shard.external(),
                true,
                position -> {},
                (member, data) -> {
                    boolean hasData = member.type() == Attributes.REGULAR && !member.hardLink();
                    // A sparse member of someone else's tar was copied to a shard of the pack's own.
                    if (!hasData || member.offset() >= 0) {
                        visitor.visit(
                                member,
                                member.offset(),
                                hasData ? checksums.copy(data, member.size(), OutputStream.nullOutputStream()) : 0);
                    }
                });
        return checksums.finish(shard.name(), shard.sizeBytes(), shard.external(), shard.externalMtimeNanos());
    }
}
