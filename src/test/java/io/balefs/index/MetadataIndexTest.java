package io.balefs.index;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.db.Batch;
import io.balefs.db.BlockCache;
import io.balefs.db.RecoveringDatabase;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class MetadataIndexTest {
    private static final long ROOT = 1;
    private static final Name NAME = Name.of("name");

    private final BlockCache cache = new BlockCache(1 << 20);
    private final Warnings warnings = new Warnings();

    @TempDir
    Path path;

    private Fd directory;
    private MetadataIndex index;

    @BeforeEach
    void openEmpty() throws IOException {
        directory = Fd.open(path.toString(), Fd.O_RDONLY | Fd.O_DIRECTORY);
        open();
    }

    @AfterEach
    void close() {
        index.close();
        directory.close();
        cache.close();
    }

    private void open() throws IOException {
        index = MetadataIndex.open(directory, cache, new MemoryBudget().newShare(), warnings);
    }

    private void reopen() throws IOException {
        index.close();
        open();
    }

    private FileRecord addFile(long parent, Name name) throws IOException {
        long id = index.nextSequence();
        Attributes attributes =
                Attributes.builder().mode(Attributes.SYMLINK).inode(id).build();
        FileRecord file = new FileRecord(id, parent, name, attributes, Name.of("target"), true, false);
        index.put(parent, name, index.dentry(parent, name), new Dentry(id, id, false), file);
        return file;
    }

    private long addDirectory(long parent) throws IOException {
        long id = index.nextSequence();
        index.put(id, DirectoryRecord.first(parent, NAME, Attributes.NONE, true, id));
        index.put(parent, NAME, null, new Dentry(id, id, true), null);
        return id;
    }

    private long addListing(long directoryId, List<Name> names) throws IOException {
        long sequence = index.nextSequence();
        index.listings().write(directoryId, sequence, visitor -> {
            for (Name name : names) {
                visitor.visit(name, Attributes.REGULAR, 7);
            }
        });
        return sequence;
    }

    private static List<Name> names(int count) {
        return IntStream.range(0, count).mapToObj(i -> Name.of("file" + i)).toList();
    }

    @Test
    void recordsOutlastReopening() throws IOException {
        assertThat(index.startedEmpty()).isTrue();
        assertThat(index.dentry(ROOT, NAME)).isNull();
        FileRecord file = addFile(ROOT, NAME);
        assertThat(index.dentry(ROOT, NAME)).isEqualTo(new Dentry(file.id(), file.id(), false));
        DirectoryRecord root = DirectoryRecord.first(0, Name.EMPTY, Attributes.NONE, true, 2)
                .withInvalidation(3, true)
                .withInvalidation(4, false)
                .withListing(5)
                .withDentries();
        index.put(ROOT, root);

        reopen();
        assertThat(index.startedEmpty()).isFalse();
        assertThat(index.dentry(ROOT, NAME)).isEqualTo(new Dentry(file.id(), file.id(), false));
        assertThat(index.file(file.id())).isEqualTo(file);
        assertThat(index.directory(ROOT)).isEqualTo(root);
    }

    @Test
    void aDoubtedMissIsStoredButNeverValid() throws IOException {
        long validFrom = index.nextSequence();
        index.put(ROOT, NAME, null, Dentry.unconfirmedMiss(validFrom), null);
        reopen();
        Dentry dentry = index.dentry(ROOT, NAME);
        assertThat(dentry.isMiss()).isTrue();
        assertThat(dentry.isValid(0)).isFalse();
        assertThat(dentry.isUnconfirmedMiss(validFrom)).isTrue();
        assertThat(dentry.isUnconfirmedMiss(validFrom + 1)).isFalse();
    }

    @Test
    void sequenceNumbersRiseAcrossReopeningEvenIfTheClockIsBehind() throws IOException {
        long future = 2 * index.currentSequence();
        index.close();
        try (RecoveringDatabase database = RecoveringDatabase.open(directory, cache, warnings)) {
            database.write(new Batch()
                    .put(
                            IndexKeys.SEQUENCE,
                            IndexKeys.value(Long.BYTES).putLong(future).array()));
        }
        open();
        long first = index.nextSequence();
        assertThat(first).isGreaterThan(future).isEqualTo(index.currentSequence());
        reopen();
        assertThat(index.nextSequence()).isGreaterThan(first);
    }

    @Test
    void aReplacedVersionStaysReadableOnlyUntilTheIndexIsClosed() throws IOException {
        FileRecord old = addFile(ROOT, NAME);
        index.putAcl(old.id(), new byte[] {1});
        FileRecord current = addFile(ROOT, NAME);
        assertThat(index.file(old.id())).isEqualTo(old);
        assertThat(index.acl(old.id())).isNull();
        reopen();
        assertThat(index.file(old.id())).isNull();
        assertThat(index.file(current.id())).isEqualTo(current);
    }

    @Test
    void removingADirectoryForgetsItsWholeTreeAndNothingElse() throws IOException {
        FileRecord sibling = addFile(ROOT, Name.of("sibling"));
        long top = addDirectory(ROOT);
        long bottom = top;
        for (int depth = 0; depth < 100; depth++) {
            bottom = addDirectory(bottom);
        }
        for (Name name : names(1100)) {
            addFile(bottom, name);
        }
        addListing(bottom, names(3));
        index.putAcl(bottom, new byte[] {1});

        index.remove(ROOT, NAME, index.dentry(ROOT, NAME));
        assertThat(index.dentry(ROOT, NAME)).isNull();
        assertThat(index.dentry(top, NAME)).isNull();
        assertThat(index.file(sibling.id())).isEqualTo(sibling);
        index.close();
        try (RecoveringDatabase database = RecoveringDatabase.open(directory, cache, warnings)) {
            assertThat(database.range(new byte[0], new byte[0], 10))
                    .map(pair -> pair.getKey())
                    .containsExactly(
                            IndexKeys.file(sibling.id()), IndexKeys.dentry(ROOT, sibling.name()), IndexKeys.SEQUENCE);
        }
    }

    @Test
    void aListingIsReadInHashOrderAndOutlastsTheRemovalOfOlderOnes() throws IOException {
        List<Name> names = names(2500);
        long old = addListing(ROOT, names);
        long current = addListing(ROOT, names);
        index.listings().removeBefore(ROOT, current);

        List<Name> read = new ArrayList<>();
        for (List<ListingEntry> page = index.listings().after(ROOT, current, 0, 700);
                !page.isEmpty();
                page = index.listings()
                        .after(ROOT, current, read.get(read.size() - 1).hash(), 700)) {
            page.forEach(entry -> read.add(entry.name()));
        }
        assertThat(read)
                .isEqualTo(names.stream()
                        .sorted(Comparator.comparingLong(Name::hash))
                        .toList());
        assertThat(index.listings().find(ROOT, current, names.get(0)))
                .isEqualTo(new ListingEntry(names.get(0), Attributes.REGULAR, 7));
        assertThat(index.listings().find(ROOT, current, NAME)).isNull();
        assertThat(index.listings().after(ROOT, old, 0, 1)).isEmpty();
    }

    @Test
    void movingToMemoryInvalidatesListingsButKeepsTheIdsThatTheKernelHolds() throws IOException {
        long id = addDirectory(ROOT);
        long listing = addListing(id, names(1));
        assertThat(index.listingsValidFrom()).isLessThanOrEqualTo(listing);

        index.moveToMemory("no room");
        assertThat(index.isInMemory()).isTrue();
        assertThat(index.listingsValidFrom()).isGreaterThan(listing);
        assertThat(index.directory(id)).isNotNull();
        assertThat(addListing(id, names(1))).isGreaterThanOrEqualTo(index.listingsValidFrom());
    }

    @Test
    void aDamagedDatabaseIsRebuiltEmptyWithAWarning() throws IOException {
        addFile(ROOT, NAME);
        index.close();
        Files.writeString(path.resolve("db-0/CURRENT"), "damaged");
        open();
        assertThat(index.startedEmpty()).isTrue();
        assertThat(index.isInMemory()).isFalse();
        assertThat(index.dentry(ROOT, NAME)).isNull();
        assertThat(warnings.latest()).map(Warnings.Warning::kind).containsExactly("index_damaged");
    }

    @Test
    void onlyTheLatestManifestsAndOnePackGenerationAreKept() throws IOException {
        for (long sequence = 1; sequence <= 10; sequence++) {
            index.putManifest(sequence, new byte[1]);
            index.setPackSequence("generation" + sequence, sequence);
        }
        assertThat(index.manifests().keySet()).containsExactly(3L, 4L, 5L, 6L, 7L, 8L, 9L, 10L);
        assertThat(index.packSequence("generation10")).isEqualTo(10);
        assertThat(index.packSequence("generation9")).isZero();
    }

    @Test
    void aClosedIndexGivesErrors() {
        index.close();
        assertThatThrownBy(() -> index.dentry(ROOT, NAME)).isInstanceOf(ErrnoException.class);
        assertThatThrownBy(() -> index.directory(ROOT)).isInstanceOf(ErrnoException.class);
        assertThatThrownBy(index::nextSequence).isInstanceOf(ErrnoException.class);
    }
}
