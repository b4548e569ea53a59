package io.balefs.vfs.meta;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.db.BlockCache;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.source.Globs;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The rules of validity, on an index in memory. There is no source and no pack: the tests make up every answer. */
final class MetadataCacheTest {
    private static final Name NAME = Name.of("name");

    private final Warnings warnings = new Warnings();
    private final MemoryBudget.Share memory = new MemoryBudget().newShare();
    private final BlockCache blockCache = new BlockCache(1 << 20);
    private final Invalidations invalidations = Invalidations.start();
    private MetadataIndex index;
    private MetadataCache metadata;
    private Directory directory;
    private long nowNanos;

    @BeforeEach
    void open() throws IOException {
        index = MetadataIndex.open(null, blockCache, memory, warnings);
        metadata = MetadataCache.open(
                index,
                new PackGenerations(null, null, index, memory, warnings),
                ChangeLog.open(null, warnings),
                CacheKey.NONE,
                new Globs(List.of()),
                invalidations,
                memory);
        metadata.observe(metadata.root(), answer(directoryVersion(1)));
        directory = (Directory) metadata.record(metadata.root(), Name.of("d"), answer(directoryVersion(1)), false);
    }

    @AfterEach
    void close() {
        invalidations.close();
        index.close();
        blockCache.close();
    }

    private static Attributes directoryVersion(int ctime) {
        return Attributes.builder()
                .mode(Attributes.DIRECTORY | 0755)
                .ctime(ctime, 0)
                .build();
    }

    private static Attributes fileVersion(int ctime) {
        return Attributes.builder()
                .mode(Attributes.REGULAR | 0644)
                .ctime(ctime, 0)
                .build();
    }

    /** An answer to a question that is asked at this moment. Null says that the name is missing. */
    private StatResult answer(Attributes attributes) {
        return new StatResult(index.currentSequence(), ++nowNanos, attributes, Name.EMPTY, true);
    }

    private Node record(StatResult answer) throws IOException {
        return metadata.record(directory, NAME, answer, false);
    }

    @Test
    void aDentryIsValidUntilItsDirectoryChanges() throws IOException {
        Node file = record(answer(fileVersion(1)));
        metadata.observe(directory, answer(directoryVersion(1)));
        assertThat(metadata.known(directory, NAME).cacheId()).isEqualTo(file.cacheId());
        metadata.observe(directory, answer(directoryVersion(2)));
        assertThat(metadata.known(directory, NAME)).isNull();
    }

    @Test
    void anUnchangedFileKeepsItsCacheIdAndANewVersionGetsAnother() throws IOException {
        long first = record(answer(fileVersion(1))).cacheId();
        directory.invalidateEntries();
        assertThat(record(answer(fileVersion(1))).cacheId()).isEqualTo(first);
        assertThat(record(answer(fileVersion(2))).cacheId()).isNotEqualTo(first);
    }

    @Test
    void anAnswerThatAChangeHasOvertakenIsNeverBelieved() throws IOException {
        StatResult slow = answer(fileVersion(1));
        metadata.observe(directory, answer(directoryVersion(2)));
        record(slow);
        assertThat(metadata.known(directory, NAME)).isNull();
    }

    @Test
    void anAnswerThatARefreshOfAnAncestorHasOvertakenIsNeverBelieved() throws IOException {
        StatResult slow = answer(fileVersion(1));
        metadata.refresh(metadata.root());
        record(slow);
        assertThat(metadata.known(directory, NAME)).isNull();
        assertThat(directory.checkedSequence()).isLessThan(directory.treeValidFrom());
    }

    @Test
    void anEarlierCheckOfADirectoryDoesNotReplaceALaterOne() throws IOException {
        StatResult slow = answer(directoryVersion(1));
        metadata.observe(directory, answer(directoryVersion(2)));
        metadata.observe(directory, slow);
        assertThat(directory.attributes().ctime()).isEqualTo(2);
    }

    @Test
    void invalidatingEntriesSparesTheDirectoriesBelow() throws IOException {
        record(answer(fileVersion(1)));
        metadata.root().invalidateEntries();
        assertThat(metadata.known(directory, NAME)).isNotNull();
        metadata.root().invalidateTree();
        assertThat(metadata.known(directory, NAME)).isNull();
    }

    @Test
    void aNameThatVanishesFromAnUnchangedDirectoryIsDoubtedUntilTheDirectoryChanges() throws IOException {
        record(answer(fileVersion(1)));
        for (int attempt = 0; attempt < 2; attempt++) {
            assertThat(record(answer(null))).isEqualTo(Node.Absent.ABSENT);
            assertThat(metadata.known(directory, NAME)).isNull();
        }
        metadata.observe(directory, answer(directoryVersion(2)));
        record(answer(null));
        assertThat(metadata.known(directory, NAME)).isEqualTo(Node.Absent.ABSENT);
    }

    @Test
    void aDirectoryThatIsReplacedByAFileTakesItsTreeWithIt() throws IOException {
        Directory below = (Directory) record(answer(directoryVersion(1)));
        metadata.record(metadata.root(), Name.of("d"), answer(fileVersion(2)), false);
        assertThat(directory.isRemoved()).isTrue();
        assertThat(below.isInRemovedTree()).isTrue();
    }

    @Test
    void anUnknownCacheIdIsStale() {
        assertThatThrownBy(() -> metadata.node(12345678)).hasMessageContaining("Stale");
        assertThatThrownBy(() -> metadata.node(CacheIds.packPrefixFor(7))).hasMessageContaining("Stale");
    }
}
