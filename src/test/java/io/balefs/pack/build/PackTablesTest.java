package io.balefs.pack.build;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.pack.Checksums;
import io.balefs.pack.DataLocation;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.OpenFileCache;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The packer's tables on the scratch database. */
class PackTablesTest {
    private static final Attributes DIRECTORY =
            Attributes.builder().mode(Attributes.DIRECTORY | 0755).build();
    private static final SourcePath PATH = SourcePath.of("d/f");

    private ScratchDb scratch;

    @BeforeEach
    void open() throws IOException {
        scratch = ScratchDb.open("balefs-test-");
    }

    @AfterEach
    void close() throws IOException {
        scratch.close();
    }

    private static List<String> paths(MemberTable members) throws IOException {
        List<String> paths = new ArrayList<>();
        members.forEach(member -> paths.add(ByteStrings.decode(member.path().bytes())));
        return paths;
    }

    @Test
    void aDirectoryPrecedesItsFilesAndASampleStaysTogether() throws IOException {
        MemberTable members = new MemberTable(scratch);
        for (String name : List.of("1.jpg", "1-b.jpg", "10.jpg", "1.cls", "1")) {
            members.addLeaf(1, SourcePath.of("d/" + name));
        }
        members.addDirectory(1, SourcePath.of("d"), DIRECTORY);

        assertThat(paths(members)).containsExactly("d", "d/1", "d/1.cls", "d/1.jpg", "d/1-b.jpg", "d/10.jpg");
    }

    @Test
    void theFilesOfADirectoryWhoseListingFailedAreSkipped() throws IOException {
        MemberTable members = new MemberTable(scratch);
        members.addDirectory(1, SourcePath.of("a"), DIRECTORY);
        members.addLeaf(2, SourcePath.of("b/f"));
        new MemberTable(scratch).addDirectory(2, SourcePath.of("b"), DIRECTORY);

        assertThat(paths(members)).containsExactly("a");
    }

    @Test
    void aPreviousEntryKeepsItsTrustAndIsKnownOnlyOnceItsShardIsComplete() throws IOException {
        ShardTable shards = new ShardTable();
        shards.numberOf("another shard");
        Attributes file = Attributes.builder().mode(Attributes.REGULAR).build();
        PackEntry entry = PackEntry.packed(1, PATH.name(), file, new DataLocation(5, 512, new Checksums.Whole(1)));
        try (OpenFileCache openFiles = new OpenFileCache()) {
            PreviousPack previous = new PreviousPack(scratch, shards, null, openFiles);
            previous.add(PATH, entry, "shard", new Trust.Suspect());
            assertThat(previous.find(PATH)).isNull();

            shards.add(Manifest.Shard.internal("shard", 1024, 512, 0));
            for (Trust trust : List.of(new Trust.IfUnchanged(), new Trust.Suspect(), new Trust.CheckedByThisJob(1))) {
                previous.add(PATH, entry, "shard", trust);
                assertThat(previous.find(PATH)).isEqualTo(new PreviousPack.Known(entry.withShard(1), trust));
            }
        }
    }
}
