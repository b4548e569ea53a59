package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.cache.ChunkSupplier;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.cluster.ClusterMember;
import io.balefs.cluster.ClusterSettings;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Await;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.GroupView;
import io.balefs.vfs.api.SharedName;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Random;
import java.util.stream.Stream;
import org.apache.commons.io.function.IOConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Groups of mounts in one process, over real sockets on loopback, each with a cache directory of its own. */
final class SharedChunksTest {
    private static final int MIB = 1 << 20;

    @RegisterExtension
    final TestDataset data = new TestDataset();

    private final Map<String, byte[]> contents = new LinkedHashMap<>();
    private long sizeBytes;

    private void write(String name, int bytes) throws IOException {
        byte[] content = new byte[bytes];
        new Random(name.hashCode()).nextBytes(content);
        Files.createDirectories(data.path(name).getParent());
        Files.write(data.path(name), content);
        contents.put(name, content);
        sizeBytes += bytes;
    }

    private void writePacked(int mebibytes) throws IOException {
        for (int i = 0; i < 10 * mebibytes; i++) {
            write("d" + i % 4 + "/f" + i, 100_000);
        }
        InProcessMount.pack(data.path(""), 16 * MIB, false, false, data.clock);
    }

    /** Reads every file on each node at once, and returns how many times the data the source has sent meanwhile. */
    private double readEverywhere(List<FakeKernel> nodes) throws IOException {
        return sourceShareOf(nodes, node -> {
            for (Map.Entry<String, byte[]> file : contents.entrySet()) {
                assertThat(Arrays.equals(node.readAll(node.find(file.getKey()).id(), MIB), file.getValue()))
                        .as(file.getKey())
                        .isTrue();
            }
        });
    }

    private double sourceShareOf(List<FakeKernel> nodes, IOConsumer<FakeKernel> work) throws IOException {
        long before = sourceBytes(nodes);
        Threads.together("test", nodes.size(), i -> () -> {
            work.accept(nodes.get(i));
            return true;
        });
        Await.until(
                "the copies are made",
                () -> nodes.stream()
                        .allMatch(node -> node.mount().dataCacheStats().queuedChunks() == 0));
        return (double) (sourceBytes(nodes) - before) / (double) sizeBytes;
    }

    private static long sourceBytes(List<FakeKernel> nodes) {
        return nodes.stream()
                .mapToLong(node -> node.mount().source().metrics().bytesRead())
                .sum();
    }

    private MountSpec options() {
        return data.inCluster(Freshness.AUTO);
    }

    @Test
    void aGroupFetchesShardsAndLargeFilesOnceAndALaterJobFetchesNothing() throws IOException {
        write("model", 12 * MIB);
        writePacked(12);
        List<FakeKernel> first = data.group(3, options());
        assertThat(readEverywhere(first)).isBetween(1.0, 1.25);
        for (FakeKernel node : first) {
            assertThat(node.mount().warnings()).isEmpty();
            data.unmount(node);
        }
        assertThat(readEverywhere(data.group(3, options()))).isZero();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void theDisksPoolAlthoughAJobOnOneNodeHasFilledEach(boolean inCluster) throws IOException {
        writePacked(48);
        MountSpec small = options().with(MountOption.CACHE_SIZE, "36M");
        for (int node = 0; node < 4; node++) {
            FakeKernel alone =
                    inCluster ? data.mountOnNode(node, small) : data.mountOnNode(node, small.with(MountOption.CLUSTER));
            if (inCluster) {
                TestDataset.awaitMembers(List.of(alone), 1);
            }
            readEverywhere(List.of(alone));
            assertThat(alone.mount().dataCacheStats().hasRefusedData()).isTrue();
            data.unmount(alone);
        }
        List<FakeKernel> nodes = data.group(4, small);
        // An evicted copy may be one that the node has come to own, which the next epoch fetches again.
        Await.until("an epoch asks the source for nothing", () -> readEverywhere(nodes) == 0);
        assertThat(nodes)
                .allSatisfy(node ->
                        assertThat(node.mount().dataCacheStats().usedBytes()).isLessThanOrEqualTo(36 * MIB));
    }

    @Test
    void nodesThatComeOneAfterAnotherTakeTheirChunksFromTheEarlierOwners() throws IOException {
        write("model", 16 * MIB);
        List<FakeKernel> nodes = new ArrayList<>();
        for (int node = 0; node < 3; node++) {
            nodes.add(data.mountOnNode(node, options()));
            TestDataset.awaitMembers(nodes, nodes.size());
            readEverywhere(nodes.subList(node, node + 1));
        }
        assertThat(sourceBytes(nodes)).isEqualTo(sizeBytes);
    }

    @Test
    void warmingFetchesEachChunkOnceAndLeavesWhatDoesNotFitWithItsOwner() throws IOException {
        write("model", 12 * MIB);
        writePacked(24);
        List<FakeKernel> nodes = data.group(4, options().with(MountOption.CACHE_SIZE, "32M"));
        double fetched = sourceShareOf(nodes, node -> {
            WarmJob job = node.mount().vfs().newWarmJob(true, System.currentTimeMillis());
            job.run(List.of(""));
            assertThat(job.progress().notCachedFiles() + job.progress().failedFiles())
                    .isZero();
        });
        assertThat(fetched).isBetween(1.0, 1.1);
        assertThat(readEverywhere(nodes)).isZero();
    }

    @Test
    void aMemberWithoutADiskDoesNotKeepTheOthersFromStagingItsChunks() throws IOException {
        writePacked(16);
        FakeKernel reader = data.mountOnNode(0, options());
        TestDataset.awaitMembers(List.of(reader, data.mountOnNode(1, options().with(MountOption.CACHE_SIZE, "0"))), 2);
        Await.until("an epoch asks the source for nothing", () -> readEverywhere(List.of(reader)) == 0);
    }

    @Test
    void anOwnerThatIsToldOfDamageFetchesTheChunkAgain() throws IOException {
        writePacked(24);
        FakeKernel owner = data.mountOnNode(0, options());
        FakeKernel reader = data.mountOnNode(1, options().with(MountOption.CACHE_SIZE, "0"));
        TestDataset.awaitMembers(List.of(owner, reader), 2);
        readEverywhere(List.of(reader));
        try (Stream<Path> files = Files.list(data.beside("cache0").resolve("data-v1"))) {
            for (Path segment :
                    files.filter(file -> file.toString().endsWith(".seg")).toList()) {
                Files.write(segment, new byte[(int) Files.size(segment)], StandardOpenOption.WRITE);
            }
        }
        readEverywhere(List.of(reader));
        assertThat(reader.mount().warnings()).contains("peer_damaged");
        assertThat(owner.mount().warnings()).contains("cache_damaged");
    }

    @Test
    void aPackWithoutChunkChecksumsIsSharedButNotCopied() throws IOException {
        writePacked(16);
        Path manifest = data.beside("source.balefs").resolve("manifest.json");
        Files.writeString(manifest, Files.readString(manifest).replace("chunk_checksums", "unknown_key"));
        List<FakeKernel> nodes = data.group(2, options());
        assertThat(readEverywhere(nodes)).isBetween(1.0, 1.25);
        long stored = nodes.stream()
                .mapToLong(node -> node.mount().dataCacheStats().storedBytes())
                .sum();
        assertThat((double) stored / (double) sizeBytes).isBetween(1.0, 1.1);
    }

    @Test
    void theChunksOfANestedPackAreSharedByANodeThatHasNotUsedThePack() throws IOException {
        for (int i = 0; i < 160; i++) {
            write("inner/f" + i, 100_000);
        }
        InProcessMount.pack(data.path("inner"), 16 * MIB, false, false, data.clock);
        List<FakeKernel> nodes = data.group(3, options());
        readEverywhere(nodes.subList(0, 1));
        assertThat(nodes.get(0).mount().cluster().status().bytesFromPeers()).isPositive();
        assertThat((double) sourceBytes(nodes) / (double) sizeBytes).isLessThan(1.25);
    }

    /** The member sends wrong bytes with a checksum that fits them, so only the pack's own checksums can tell. */
    @Test
    void aMemberThatLiesAboutAPackIsNeitherServedNorKept() throws IOException {
        writePacked(24);
        FakeKernel honest = data.mountOnNode(0, options());
        InProcessMount other =
                data.mountOnNode(1, options().with(MountOption.CLUSTER)).mount();
        ClusterSettings settings =
                new ClusterSettings(data.beside("cluster").toString(), Optional.of("127.0.0.1"), 7, 1);
        try (ClusterMember liar = ClusterMember.start(settings, other.source(), new Warnings())) {
            liar.serve(other.vfs().groupView(), new LyingSupplier());
            TestDataset.awaitMembers(List.of(honest), 2);
            readEverywhere(List.of(honest));
            // A reader's check of a file or a background copy's check of a chunk may be the first to notice.
            assertThat(honest.mount().warningMessages())
                    .anyMatch(message ->
                            message.contains("failed the pack's checksum") || message.contains("sent wrong bytes"));
            assertThat(honest.mount().warnings()).contains("peer_failed");
        }
        TestDataset.awaitMembers(List.of(honest), 1);
        readEverywhere(List.of(honest));
        assertThat(honest.mount().warnings()).doesNotContain("cache_damaged", "pack_damaged");
    }

    private static final class LyingSupplier implements ChunkSupplier {
        @Override
        public boolean readRange(Chunk chunk, int offset, NativeBuffer into, int length) {
            into.bytes().put(0, new byte[length]);
            return true;
        }

        @Override
        public void obtainRange(Chunk chunk, int offset, int length) {}

        @Override
        public boolean has(Chunk chunk) {
            return true;
        }

        @Override
        public boolean hasRoomFor(Chunk chunk) {
            return true;
        }

        @Override
        public boolean obtain(Chunk chunk, Purpose purpose) {
            return true;
        }

        @Override
        public boolean awaitArrival(Chunk chunk, boolean onlyFromOrigin) {
            return false;
        }

        @Override
        public OptionalInt readWhole(Chunk chunk, NativeBuffer into) {
            readRange(chunk, 0, into, chunk.length());
            return OptionalInt.of(into.crc32c(0, chunk.length()));
        }
    }

    @Test
    void aMemberFindsOnlyWhatItsOwnMountWouldServe() throws IOException {
        write("model", 5 * MIB);
        write("small", 10);
        Files.createSymbolicLink(data.path("link"), data.path(""));
        writePacked(1);
        FakeKernel node = data.mountOnNode(0, options().with(MountOption.CLUSTER));
        GroupView view = node.mount().vfs().groupView();
        long version = node.find("model").attributes().versionDigest();
        assertThat(view.findBlob(new SharedName(false, SourcePath.of("model"), version)))
                .isNotNull();
        assertThat(view.findBlob(new SharedName(false, SourcePath.of("model"), version + 1)))
                .isNull();
        assertThat(view.findBlob(new SharedName(false, SourcePath.of("link/model"), version)))
                .isNull();
        assertThat(view.findBlob(new SharedName(
                        false,
                        SourcePath.of("small"),
                        node.find("small").attributes().versionDigest())))
                .isNull();
        long manifestBytes = Files.size(data.beside("source.balefs").resolve("manifest.json"));
        assertThat(view.findBlob(new SharedName(true, SourcePath.of("manifest.json"), manifestBytes)))
                .isNull();
        assertThat(SharedName.decode(new SharedName(false, SourcePath.of("../source/model"), version).encode()))
                .isNull();
    }

    @Test
    void aNodeThatMayNotOpenALargeFileDoesNotGetItFromItsPeers() throws IOException {
        write("model", 24 * MIB);
        List<FakeKernel> nodes = data.group(2, options());
        readEverywhere(nodes.subList(0, 1));
        FakeKernel denied = data.mountOnNode(2, options());
        TestDataset.awaitMembers(List.of(denied), 3);
        long id = denied.find("model").id();
        denied.source.fail(
                Call.OPEN, "model", Collections.nCopies(1000, Errno.EACCES).toArray(Integer[]::new));
        for (int chunk = 0; chunk < 12; chunk++) {
            long offset = 2L * MIB * chunk;
            assertThatThrownBy(() -> denied.read(id, offset, 4096))
                    .isInstanceOfSatisfying(
                            ErrnoException.class, e -> assertThat(e.isDenied()).isTrue());
        }
        assertThat(denied.mount().cluster().status().bytesFromPeers()).isZero();
    }

    @Test
    void aNodeOfALargeJobWithoutAClusterStagesInProportionToItsShare() throws IOException {
        writePacked(48);
        MountSpec alone = options().with(MountOption.CLUSTER);
        FakeKernel node = data.mountOnNode(0, new MountSpec("", "", alone.options(), 32));
        List<String> names = new ArrayList<>(contents.keySet());
        Collections.shuffle(names, new Random(1));
        double fetched = sourceShareOf(List.of(node), reader -> {
            for (String name : names.subList(0, names.size() / 32)) {
                assertThat(reader.readAll(reader.find(name).id(), MIB)).isEqualTo(contents.get(name));
            }
        });
        assertThat(fetched).isLessThan(2.0 / 32 + 4.5 * MIB / (double) sizeBytes);
    }

    @Test
    void readersGoOnWhileTheBandwidthHoldsCopiesBack() throws IOException {
        write("model", 24 * MIB);
        writePacked(24);
        FakeKernel node =
                data.mountOnNode(0, options().with(MountOption.CLUSTER).with(MountOption.SOURCE_BANDWIDTH, "1M"));
        long startNanos = System.nanoTime();
        for (Map.Entry<String, byte[]> file : contents.entrySet()) {
            assertThat(Arrays.equals(node.readAll(node.find(file.getKey()).id(), MIB), file.getValue()))
                    .isTrue();
        }
        long stored = node.mount().dataCacheStats().storedBytes();
        // The first loads of a large file start together, before any of them has been paid for.
        double allowed = (System.nanoTime() - startNanos) / 1e9 * MIB + 8 * MIB;
        assertThat((double) stored).isLessThan(allowed);
    }
}
