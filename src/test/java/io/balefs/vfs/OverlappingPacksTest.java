package io.balefs.vfs;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.balefs.cache.chunk.Blob;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.build.Pruner;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.util.Await;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Mounts that are served by the packs of their source's ancestors, of its subdirectories, and in the store. */
final class OverlappingPacksTest {
    private static final int FILES = 40;

    @RegisterExtension
    final TestDataset data = new TestDataset();

    private final Deque<FakeKernel> mounts = new ArrayDeque<>();

    @AfterEach
    void unmount() throws IOException {
        while (!mounts.isEmpty()) {
            mounts.pop().close();
        }
    }

    private MountSpec options(Freshness freshness) {
        return InProcessMount.settings(freshness, TestDataset.TTL, 0)
                .with(MountOption.FETCH_AHEAD, "0")
                .with(MountOption.PACK_DIR, data.beside("store").toString());
    }

    private FakeKernel mount(String directory, MountSpec options) throws IOException {
        mounts.push(
                new FakeKernel(data.path(directory), data.beside("cache"), OptionalLong.empty(), options, data.clock));
        return mounts.getFirst();
    }

    private FakeKernel mount(String directory) throws IOException {
        return mount(directory, options(Freshness.AUTO));
    }

    private String pack(String directory, PackPlaces places) throws IOException {
        TestDataset.tick();
        return InProcessMount.pack(data.path(directory), places, 1 << 20, false, false, data.clock);
    }

    private String packBeside(String directory) throws IOException {
        return pack(directory, PackPlaces.BESIDE_ONLY);
    }

    private String packInStore(String directory) throws IOException {
        return pack(directory, new PackPlaces(Optional.of(data.beside("store").toString())));
    }

    /** Reads files through a mount of the directory {@code top}, and returns how many of them the source was asked about. */
    private long read(FakeKernel kernel, String top, List<String> files) throws IOException {
        kernel.source.takeCalls();
        for (String file : files) {
            assertThat(kernel.text(file.substring(top.length()))).isEqualTo(Files.readString(data.path(file)));
        }
        return kernel.source.takeCalls().stream()
                .filter(call -> call.matches(".*[ /]f\\d+"))
                .map(call -> call.substring(call.indexOf(' ')))
                .distinct()
                .count();
    }

    private long read(FakeKernel kernel, List<String> files) throws IOException {
        return read(kernel, "", files);
    }

    private static List<String> packsUsed(FakeKernel kernel) {
        return kernel.mount().vfs().packsUsed().firstPaths();
    }

    private static String rootPack(FakeKernel kernel) {
        return kernel.mount().vfs().pack().files().location();
    }

    @Test
    void anAncestorsPackServesASubdirectoryWhereverThePackIs() throws IOException {
        List<String> files = data.writeFiles("set/train/cat", FILES);
        data.writeFiles("set/val/cat", FILES);
        String inStore = packInStore("set");
        FakeKernel kernel = mount("set/train");
        assertThat(read(kernel, "set/train", files)).isZero();
        assertThat(rootPack(kernel)).isEqualTo(inStore);
        assertThat(kernel.list(Vfs.ROOT, 10)).containsOnlyKeys(".", "..", "cat");

        Files.move(Path.of(inStore), data.beside("elsewhere"));
        kernel = mount("set/train/cat", options(Freshness.AUTO).with(MountOption.PACKS, "" + data.beside("elsewhere")));
        assertThat(read(kernel, "set/train/cat", files)).isZero();
        assertThat(kernel.mount().warnings()).isEmpty();
    }

    @Test
    void aMountOfASubdirectoryLeavesTheRestOfThePackAlone() throws IOException {
        List<String> files = data.writeFiles("set/a", FILES);
        for (String file : data.writeFiles("set/b", 12)) {
            Files.write(data.path(file), new byte[1 << 20]);
        }
        InProcessMount.pack(data.path("set"), 1 << 30, false, false, data.clock);
        FakeKernel kernel = mount("set/a", options(Freshness.AUTO).with(MountOption.CHECK_RATE, "1"));
        for (String file : files) {
            assertThat(kernel.text(file.substring("set/a".length()))).isEqualTo(file);
        }
        kernel.mount().vfs().newWarmJob(true, 0).run(List.of(""));
        Await.until(
                "no copy is under way", () -> kernel.mount().dataCacheStats().queuedChunks() == 0);
        assertThat(kernel.mount().dataCacheStats().storedBytes()).isBetween(1L, 2L * Blob.CHUNK_BYTES + (1 << 20));
        kernel.pass(data.clock, TestDataset.TTL, 4);
        assertThat(kernel.source.takeCalls()).noneMatch(call -> call.contains("b/f"));
    }

    @Test
    void aFileThatAnAncestorsPackCannotSupplyIsReadFromItsOwnPath() throws IOException {
        List<String> files = data.writeFiles("set/train/train", 2);
        String pack = packBeside("set");
        try (Stream<Path> parts = Files.list(Path.of(pack))) {
            for (Path shard :
                    parts.filter(part -> part.toString().endsWith(".tar")).toList()) {
                Files.delete(shard);
            }
        }
        assertThat(read(mount("set/train"), "set/train", files)).isEqualTo(2);
        assertThat(read(mount(""), files)).isEqualTo(2);
    }

    @Test
    void theLaterPackServesUnlessItIsFartherAndTakesInLess() throws IOException {
        List<String> files = data.writeFiles("set/train", FILES);
        String own = packBeside("set/train");
        String parents = packInStore("set");
        FakeKernel kernel = mount("set/train");
        assertThat(rootPack(kernel)).isEqualTo(parents);
        long held = kernel.find("f1").id();

        data.write("set/train/f0", "edited");
        InProcessMount.pack(data.path("set/train"), 1 << 20, true, false, data.clock);
        kernel.mount().vfs().switchToNewPack();
        assertThat(rootPack(kernel)).isEqualTo(own);
        assertThat(kernel.text(held)).isEqualTo("set/train/f1");
        assertThat(read(kernel, "set/train", files)).isZero();

        data.write("set/new", "");
        packInStore("set");
        kernel.mount().vfs().switchToNewPack();
        assertThat(rootPack(kernel)).isEqualTo(own);
    }

    @Test
    void aPackThatAppearsInTheStoreIsTakenUpAndIsFoundUnderAnotherPath() throws IOException {
        List<String> files = data.writeFiles("set/train", FILES);
        FakeKernel kernel = mount("set");
        assertThat(kernel.mount().vfs().pack()).isNull();
        String pack = packInStore("set");
        kernel.mount().vfs().switchToNewPack();
        assertThat(read(kernel, "set", files)).isZero();

        Files.move(data.path("set"), data.path("data"));
        List<String> moved =
                files.stream().map(file -> file.replace("set/", "data/")).toList();
        for (String top : List.of("data", "data/train", "")) {
            kernel = mount(top);
            assertThat(read(kernel, top, moved)).as(top).isZero();
            assertThat(packsUsed(kernel)).containsExactly(pack);
        }
        assertThat(packInStore("data")).isEqualTo(pack);
    }

    @Test
    void aLinkToThePackOfAnotherDirectoryIsPassedOver() throws IOException {
        data.writeFiles("one", 1);
        List<String> files = data.writeFiles("two", 1);
        Path pack = Path.of(packInStore("one"));
        Path link = data.beside("store/.by-inode/" + Files.getAttribute(data.path("two"), "unix:ino"));
        Files.createSymbolicLink(link, link.getParent().relativize(pack));
        assertThat(mount("two").mount().vfs().pack()).isNull();
        assertThat(read(mount(""), files)).isOne();
        assertThat(packInStore("two")).endsWith("/two.balefs");
    }

    @Test
    void packsOfOtherOwnersAreNotUsed() throws IOException {
        assumeTrue(Host.uid() == 0);
        List<String> beside = data.writeFiles("a/train", 3);
        List<String> stored = data.writeFiles("b/train", 3);
        Files.setAttribute(Path.of(packBeside("a")), "unix:uid", 4242);
        Files.setAttribute(Path.of(packInStore("b"), "manifest.json"), "unix:uid", 4242);
        for (String top : List.of("", "a/train", "b", "b/train")) {
            FakeKernel kernel = mount(top);
            List<String> files = Stream.concat(beside.stream(), stored.stream())
                    .filter(file -> file.startsWith(top))
                    .toList();
            assertThat(read(kernel, top, files)).isEqualTo(files.size());
            assertThat(kernel.mount().warnings()).containsExactly("pack_damaged");
        }
    }

    @Test
    void aParentUsesEachPackBelowItAndKeepsTheirIdsAcrossRestarts() throws IOException {
        List<String> files = new ArrayList<>();
        for (String set : List.of("a", "deep/er/b", "deep/c", "linked")) {
            files.addAll(data.writeFiles(set + "/train", FILES));
        }
        packBeside("a");
        packBeside("deep/er/b");
        packInStore("deep/c");
        Files.move(Path.of(packBeside("linked")), data.beside("elsewhere"));
        Files.createSymbolicLink(data.path("linked.balefs"), data.beside("elsewhere"));
        FakeKernel kernel = mount("");
        assertThat(kernel.mount().vfs().packsUsed().count()).isZero();
        assertThat(read(kernel, files)).isZero();
        assertThat(kernel.mount().vfs().packsUsed().count()).isEqualTo(4);
        assertThat(kernel.mount().vfs().pack()).isNull();

        long held = kernel.find("deep/c/train/f1").id();
        data.write("deep/c/train/f1", "edited");
        kernel.crash(() -> {});
        assertThat(kernel.text(held)).isEqualTo("deep/c/train/f1");

        kernel.remount(OptionalLong.empty());
        assertThat(kernel.find("deep/c/train/f1").id()).isEqualTo(held);
        held = kernel.find("a/train/f1").id();
        kernel.crash(() -> data.remove("cache"));
        assertThat(kernel.text(held)).isEqualTo("a/train/f1");
        assertThat(kernel.mount().warnings()).isEmpty();
    }

    @Test
    void packsBelowThatNameTheirFilesAlikeShareNoBytes() throws IOException {
        data.write("a/f0", "first");
        data.write("b/f0", "other");
        Path first = Path.of(packBeside("a"));
        Path other = Path.of(packBeside("b"));
        Manifest.Part index = Manifest.parse(Files.readAllBytes(first.resolve("manifest.json")))
                .index();
        String manifest = Files.readString(other.resolve("manifest.json"));
        String ownIndex = Manifest.parse(manifest.getBytes(UTF_8)).index().name();
        Files.move(other.resolve(ownIndex), other.resolve(index.name()));
        Files.writeString(other.resolve("manifest.json"), manifest.replace(ownIndex, index.name()));
        FakeKernel kernel = mount("");
        assertThat(read(kernel, List.of("a/f0", "b/f0"))).isZero();
        assertThat(kernel.mount().warnings()).isEmpty();
    }

    @Test
    void newPacksAndRepacksBelowAreTakenUpWithinTheTtl() throws IOException {
        List<String> files = data.writeFiles("set/train", FILES);
        FakeKernel kernel = mount("");
        assertThat(read(kernel, files.subList(0, 2))).isEqualTo(2);
        packBeside("set");
        data.clock.advance(TestDataset.TTL);
        assertThat(read(kernel, files)).isZero();

        long held = kernel.find("set/train/f1").id();
        data.write("set/train/f0", "edited in place");
        String pack = InProcessMount.pack(data.path("set"), PackPlaces.BESIDE_ONLY, 1 << 20, false, true, data.clock);
        Pruner.prune(pack, Duration.ZERO, new SourceMetrics());
        data.clock.advance(TestDataset.TTL);
        Await.until("the repack is in use", () -> kernel.text("set/train/f0").equals("edited in place"));
        assertThat(read(kernel, files)).isZero();
        assertThat(kernel.find("set/train/f1").id()).isEqualTo(held);

        Fd.CWD.remove(Name.of(pack));
        kernel.mount().vfs().switchToNewPack();
        assertThat(read(kernel, files.subList(5, 10))).isEqualTo(5);
    }

    @Test
    void aRepackBelowEndsTheLeasesOnItsNames() throws IOException {
        List<String> files = data.writeFiles("set/train", 1000);
        packBeside("set");
        FakeKernel kernel = mount("");
        for (int epoch = 0; epoch < 2; epoch++) {
            for (String file : files) {
                kernel.find(file);
            }
        }
        assertThat(kernel.resolve("set/train/f999").isLeased()).isTrue();
        data.write("set/train/f999", "edited in place");
        packBeside("set");
        Await.until("the lease has ended", () -> {
            kernel.pass(data.clock, TestDataset.TTL.dividedBy(8), 2);
            return kernel.text(kernel.resolve("set/train/f999").id()).equals("edited in place");
        });
    }

    @Test
    void aSubdirectorysOwnPackServesWhereItsParentsIsOutOfDate() throws IOException {
        List<String> val = data.writeFiles("val", FILES);
        data.writeFiles("train", 1);
        String parents = packBeside("");
        List<String> train = data.writeFiles("train", FILES);
        String own = packInStore("train");
        FakeKernel kernel = mount("");
        assertThat(read(kernel, train) + read(kernel, val)).isZero();
        assertThat(packsUsed(kernel)).containsExactly(parents, own);

        train = data.writeFiles("train", FILES + 1);
        packBeside("");
        kernel.mount().vfs().switchToNewPack();
        assertThat(read(kernel, train)).isZero();
    }

    @Test
    void editsInOnePackBelowLeaveTheOthersTrusted() throws IOException {
        List<String> edited = new ArrayList<>();
        for (String directory : List.of("a/1", "a/2", "a/3", "unpacked/1", "unpacked/2", "unpacked/3")) {
            edited.addAll(data.writeFiles(directory, 1));
        }
        List<String> others = data.writeFiles("b/1", FILES);
        packBeside("a");
        packBeside("b");
        FakeKernel kernel = mount("", options(Freshness.AUTO).with(MountOption.CHECK_RATE, "1000"));
        read(kernel, edited);
        long other = kernel.find(others.get(0)).id();
        for (String file : edited) {
            data.write(file, "edited");
        }
        data.clock.advance(TestDataset.TTL);
        read(kernel, edited);
        assertThat(kernel.mount().warnings()).contains("source_edited");
        assertThat(kernel.text(other)).isEqualTo(others.get(0));

        unmount();
        kernel = mount("");
        assertThat(read(kernel, others)).isZero();
    }

    @Test
    void aRefreshOutlastsTheOpeningOfAPackBelow() throws IOException {
        List<String> files = data.writeFiles("set/train", 3);
        packBeside("set");
        data.write("set/train/f0", "edited in place");
        for (String refreshed : List.of("", "set", "set/train")) {
            FakeKernel kernel = mount("", options(Freshness.FROZEN));
            kernel.mount().vfs().refresh(SourcePath.of(refreshed));
            assertThat(read(kernel, files)).as(refreshed).isEqualTo(3);
            assertThat(packsUsed(kernel)).hasSize(1);
            kernel.remount(OptionalLong.empty());
            assertThat(kernel.text("set/train/f0")).isEqualTo("edited in place");
            unmount();
            data.remove("cache");
        }
    }

    @Test
    void warmingAParentCopiesItsPacksAndNotTheirFiles() throws IOException {
        List<String> files = data.writeFiles("set/train", FILES);
        packInStore("set");
        FakeKernel kernel = mount("");
        kernel.mount().vfs().newWarmJob(true, 0).run(List.of(""));
        assertThat(kernel.source.takeCalls()).noneMatch(call -> call.matches(".*/f\\d+"));
        for (String file : files) {
            assertThat(kernel.text(file)).isEqualTo(file);
        }
        assertThat(kernel.source.takeCalls()).noneMatch(call -> call.startsWith("READ"));
    }

    @Test
    void aFolderForEachSampleCostsNoRequestForEachFolder() throws IOException {
        List<String> files = new ArrayList<>();
        for (int sample = 0; sample < 600; sample++) {
            files.addAll(data.writeFiles("samples/" + sample / 25 + "/" + sample, 1));
        }
        data.writeFiles("other", 1);
        packInStore("other");
        FakeKernel kernel = mount("");
        kernel.source.takeCalls();
        for (String file : files) {
            kernel.find(file);
        }
        assertThat(kernel.source.takeCalls().stream().filter(call -> !call.matches("\\w+ samples(/\\d+)*(/f0)?")))
                .hasSizeLessThan(50);
    }

    @Test
    void aStalledStoreKeepsNoReaderFromTheSource() throws IOException {
        List<String> files = data.writeFiles("set", 3);
        Files.createDirectory(data.beside("store"));
        FakeKernel kernel = mount("");
        FakeSource.Gate gate =
                kernel.source.hold(Call.OPEN, data.beside("store").toString());
        assertThat(read(kernel, files)).isEqualTo(3);
        gate.awaitCall();
        gate.open();
    }
}
