package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackReader;
import io.balefs.pack.build.Pruner;
import io.balefs.pack.inspect.Unpacker;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.TemporaryDirectory;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.TreeMap;
import net.jqwik.api.AfterFailureMode;
import net.jqwik.api.Arbitraries;
import net.jqwik.api.Arbitrary;
import net.jqwik.api.Combinators;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.Provide;
import net.jqwik.api.constraints.Size;

/**
 * Drives a mount with random edits, packs, crashes, deleted caches and remounts, and runs every request through the
 * path that restarts it. The source is the model. Before the TTL has passed, whatever is read must be a whole version
 * that its path has had; afterwards, the whole tree must be equal. At all times, an id that the kernel holds must give
 * its file's bytes for as long as that file is unchanged.
 */
class ModelTest {
    private static final Duration TTL = Duration.ofSeconds(60);
    private static final int ENOUGH_CHECKS = 3_000_000;

    enum Action {
        EDIT,
        PACK,
        PACK_AND_PRUNE,
        REMOUNT,
        CRASH,
        DELETE_CACHE_AND_CRASH,
        DELETE_PACK_AND_CRASH,
        MOVE_INDEX_TO_MEMORY,
        FORGET,
        READ_HELD_FILES,
        READ_AT_ONCE,
        COMPARE_WHEN_DUE
    }

    record Step(Action action, RandomTree.Edit edit, long seed) {}

    @Provide
    Arbitrary<List<Step>> steps() {
        Arbitrary<Action> actions = Arbitraries.of(Action.values()).withoutEdgeCases();
        return Combinators.combine(
                        Arbitraries.oneOf(
                                actions,
                                actions,
                                Arbitraries.just(Action.EDIT),
                                Arbitraries.of(Action.READ_AT_ONCE, Action.READ_HELD_FILES)),
                        Arbitraries.of(RandomTree.Edit.class),
                        Arbitraries.longs())
                .as(Step::new)
                .list();
    }

    @Property(tries = 25, seed = "20261225", afterFailure = AfterFailureMode.RANDOM_SEED)
    void aMountShowsItsSource(
            @ForAll long treeSeed,
            @ForAll Freshness freshness,
            @ForAll("steps") @Size(min = 15, max = 40) List<Step> steps)
            throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-");
                Trial trial = new Trial(Path.of(scratch.path()), treeSeed, freshness)) {
            for (Step step : steps) {
                trial.take(step);
            }
            trial.readHeldFiles();
            trial.compareWhenDue(1);
        }
    }

    @Property(tries = 10, seed = "20261225", afterFailure = AfterFailureMode.RANDOM_SEED)
    void anyTreeSurvivesPackMountAndUnpack(@ForAll long treeSeed, @ForAll("steps") @Size(max = 12) List<Step> steps)
            throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-");
                Trial trial = new Trial(Path.of(scratch.path()), treeSeed, Freshness.AUTO)) {
            for (Step step : steps) {
                trial.take(step);
            }
            trial.compareWithTheStandalonePack();
        }
    }

    /** A file as it was when the kernel was given an id for it. */
    private record Held(String path, Attributes attributes, String description) {}

    private static final class Trial implements AutoCloseable {
        private final FakeClock clock = new FakeClock();
        private final Path source;
        private final RandomTree tree;
        private final Freshness freshness;
        private final Map<Long, Held> held = new HashMap<>();
        private FakeKernel kernel;

        Trial(Path scratch, long seed, Freshness freshness) throws IOException {
            this.freshness = freshness;
            source = scratch.resolve("source");
            tree = new RandomTree(source, seed);
            if (seed % 2 == 0) {
                pack(seed);
            }
            kernel = mount(source, ENOUGH_CHECKS);
        }

        private void pack(long seed) throws IOException {
            // An emptied source replaces its pack only when told to.
            boolean full = seed % 5 == 0
                    || tree.snapshot().values().stream()
                                    .filter(file -> file.contains("regular"))
                                    .count()
                            < 3;
            InProcessMount.pack(source, 4096, seed % 3 == 0, full, clock);
        }

        private FakeKernel mount(Path path, int checkRate) throws IOException {
            return new FakeKernel(
                    path,
                    source.resolveSibling("cache"),
                    OptionalLong.empty(),
                    InProcessMount.settings(freshness, TTL, checkRate),
                    clock);
        }

        void take(Step step) throws IOException {
            int entriesAReply = 1 + Math.floorMod(step.seed, 3);
            switch (step.action) {
                case EDIT -> tree.edit(step.edit, step.seed);
                case PACK, PACK_AND_PRUNE -> {
                    pack(step.seed);
                    if (step.action == Action.PACK_AND_PRUNE) {
                        Pruner.prune(source + ".balefs", Duration.ZERO, new SourceMetrics());
                    }
                    clock.advance(Duration.ofSeconds(2));
                    kernel.mount().vfs().switchToNewPack();
                }
                case REMOUNT -> {
                    kernel.remount(step.seed % 4 == 0 ? OptionalLong.of(0) : OptionalLong.empty());
                    held.clear();
                }
                case CRASH -> kernel.crash(() -> {});
                case DELETE_CACHE_AND_CRASH -> kernel.crash(() -> remove("cache"));
                case DELETE_PACK_AND_CRASH -> kernel.crash(() -> remove("source.balefs"));
                case MOVE_INDEX_TO_MEMORY -> kernel.mount().index().moveToMemory("a test");
                case FORGET -> {
                    kernel.forgetAll();
                    held.clear();
                }
                case READ_HELD_FILES -> readHeldFiles();
                case READ_AT_ONCE -> walk(Vfs.ROOT, "", entriesAReply, null);
                case COMPARE_WHEN_DUE -> compareWhenDue(entriesAReply);
            }
            assertThat(kernel.vfs().heldInodes()).isEqualTo(kernel.heldInodes());
        }

        private void remove(String name) throws IOException {
            Fd.CWD.remove(Name.of(source.resolveSibling(name).toString()));
        }

        void readHeldFiles() throws IOException {
            for (Map.Entry<Long, Held> pair : held.entrySet()) {
                Held file = pair.getValue();
                Path path = Path.of(source + file.path);
                if (Files.isRegularFile(path, LinkOption.NOFOLLOW_LINKS)
                        && path.toRealPath().equals(path)) {
                    Attributes now = Fd.CWD.stat(Name.of(path.toString()), Fd.NOFOLLOW, 0);
                    if (now.inode() == file.attributes.inode()
                            && now.sameData(file.attributes)
                            && !tree.wasOverwrittenKeepingMtime(now.inode())) {
                        assertThat(kernel.readAll(pair.getKey(), 1 << 20))
                                .as("the unchanged file %s", file.path)
                                .isEqualTo(Files.readAllBytes(path));
                    }
                }
            }
        }

        void compareWithTheStandalonePack() throws IOException {
            Files.setAttribute(source, "unix:mode", 0700); // or files that have been made private would stay out
            pack(3);
            kernel.close();
            Path pack = source.resolveSibling("source.balefs");
            kernel = mount(pack, 0);
            held.clear();
            compareWhenDue(2);

            Path restored = Files.createDirectory(source.resolveSibling("restored"));
            try (PosixSource from = PosixSource.open(pack.toString(), new SourceMetrics());
                    PosixSource to = PosixSource.open(restored.toString(), new SourceMetrics());
                    OpenFileCache open = new OpenFileCache()) {
                new Unpacker(new PackReader(from, Manifest.read(from), open, PackReader.Use.ONCE), to).run();
            }
            assertThat(RandomTree.snapshot(restored, RandomTree::describeCopy))
                    .isEqualTo(RandomTree.snapshot(source, RandomTree::describeCopy));
        }

        void compareWhenDue(int entriesAReply) throws IOException {
            clock.advance(TTL);
            if (freshness == Freshness.FROZEN) {
                kernel.mount().vfs().refresh(SourcePath.ROOT);
            }
            Map<String, String> seen = new TreeMap<>();
            seen.put("/", RandomTree.describe(kernel.getattr(Vfs.ROOT).attributes(), new byte[0]));
            walk(Vfs.ROOT, "", entriesAReply, seen);
            assertThat(seen).isEqualTo(tree.snapshot());
            // A pack that has been pruned or deleted under a mount counts as damaged.
            assertThat(kernel.mount().warnings())
                    .isSubsetOf("source_edited", "pack_stale", "pack_damaged", "cache_disk");
        }

        /** With {@code seen}, everything must be current and is put there. Without, things may have gone. */
        private void walk(long directory, String path, int entriesAReply, Map<String, String> seen) throws IOException {
            Map<String, Entry> listed = new HashMap<>();
            try {
                listed = kernel.list(directory, entriesAReply);
            } catch (ErrnoException e) {
                allowIfGone(e, seen);
            }
            for (String name : RandomTree.names()) {
                try {
                    Entry entry = listed.get(name) != null ? listed.get(name) : kernel.lookup(directory, name);
                    if (seen != null) {
                        assertThat(entry.exists()).as("%s/%s", path, name).isEqualTo(listed.containsKey(name));
                    }
                    if (entry.exists()) {
                        visit(entry, path + "/" + name, entriesAReply, seen);
                    }
                } catch (ErrnoException e) {
                    allowIfGone(e, seen);
                }
            }
        }

        private static void allowIfGone(ErrnoException error, Map<String, String> seen) throws ErrnoException {
            if (seen != null || !(error.is(Errno.ESTALE) || error.isAbsent())) {
                throw error;
            }
        }

        private void visit(Entry entry, String path, int entriesAReply, Map<String, String> seen) throws IOException {
            Attributes attributes = entry.attributes();
            int piece = entry.size() > 100_000 ? 300_001 : entry.id() % 2 == 0 ? 1 << 20 : 3000;
            byte[] content = attributes.isRegular()
                    ? kernel.readAll(entry.id(), piece)
                    : attributes.isSymlink()
                            ? FakeKernel.request(() -> kernel.vfs().readlink(entry.id()))
                            : new byte[0];
            String description = RandomTree.describe(attributes, content);
            // Such a write looks like a change of ctime alone, through which a reader goes on, as it would without
            // balefs.
            boolean racesAWrite = tree.wasOverwrittenKeepingMtime(attributes.inode());
            if (attributes.isDirectory()) {
                walk(entry.id(), path, entriesAReply, seen);
            } else if (!racesAWrite) {
                assertThat(held.computeIfAbsent(entry.id(), id -> new Held(path, attributes, description)).description)
                        .as("the version that the id of %s names", path)
                        .isEqualTo(description);
            }
            if (attributes.isRegular() && !(racesAWrite && entry.size() > PackEntry.MAX_SMALL_BYTES)) {
                assertThat(tree.everHeld(path, content))
                        .as("%s has had the bytes read", path)
                        .isTrue();
            }
            if (seen != null) {
                seen.put(path, description);
            }
        }

        @Override
        public void close() throws IOException {
            kernel.close();
        }
    }
}
