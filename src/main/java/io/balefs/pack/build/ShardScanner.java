package io.balefs.pack.build;

import io.balefs.pack.Checksums;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.pack.archive.ArchiveMember;
import io.balefs.pack.archive.ArchiveReader;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.io.IOException;
import java.io.OutputStream;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Reads a pack's shards as ordinary tar files, to recover what a lost index said. */
public final class ShardScanner {
    /** Receives the members of a shard. */
    public interface Visitor {
        /** {@code checksums} is null unless the member is a regular file with bytes of its own. */
        void visit(ArchiveMember member, @Nullable Checksums checksums) throws IOException;
    }

    private ShardScanner() {}

    /**
     * The manifest's shards. Without a manifest, it is every shard in the directory whose packer has left no work
     * directory, oldest first.
     */
    public static List<Manifest.Shard> shardsOf(PackDirectory directory, @Nullable Manifest manifest)
            throws IOException {
        if (manifest != null) {
            return manifest.shards();
        }
        List<Name> workDirectories = directory.names(PackNames.WORK);
        Map<Manifest.Shard, Long> mtimes = new LinkedHashMap<>();
        for (Name name : directory.names(PackNames.SHARD)) {
            if (workDirectories.stream()
                    .noneMatch(work -> name.toString().contains(work.toString().substring("work".length())))) {
                Attributes file = directory.fd().stat(name, Fd.NOFOLLOW, 0);
                mtimes.put(Manifest.Shard.internal(name.toString(), file.size(), 0, 0), file.mtimeNanos());
            }
        }
        return mtimes.entrySet().stream()
                .sorted(Map.Entry.comparingByValue())
                .map(Map.Entry::getKey)
                .toList();
    }

    /**
     * Visits a shard's members, and returns the shard's description. No sums file is written: the checksums of a large
     * file refer to the sums file that was written with the shard.
     */
    public static Manifest.Shard read(PackDirectory directory, Manifest.Shard shard, Visitor visitor)
            throws IOException {
        ChecksumWriter checksums = new ChecksumWriter(OutputStream::nullOutputStream);
        ArchiveReader.readShard(
                shard.isExternal() ? shard.external() : directory.path() + "/" + shard.name(),
                !shard.isExternal(),
                (member, data) -> {
                    // A sparse member of an external tar is skipped. The import copied it to an internal shard.
                    if (!member.hasData()) {
                        visitor.visit(member, null);
                    } else if (member.isContiguous()) {
                        visitor.visit(member, checksums.copy(data, member.size(), OutputStream.nullOutputStream()));
                    }
                });
        return checksums
                .finish(shard.name(), shard.sizeBytes(), shard.external(), shard.externalMtimeNanos())
                .withChunkChecksums(shard.chunkChecksums());
    }
}
