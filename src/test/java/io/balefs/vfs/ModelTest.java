package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackReader;
import io.balefs.pack.Unpacker;
import io.balefs.source.OpenFiles;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.source.Traffic;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.TemporaryDirectory;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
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
 * Drives a mount with random edits, packs and remounts. The source is the model. Before the TTL has passed, whatever is
 * read must be a whole version that its path has had; afterwards, the whole tree must be equal.
 */
class ModelTest {
    private static final Duration TTL = Duration.ofSeconds(60);
    private static final double ENOUGH_CHECKS = 1e6;

    enum Action {
        EDIT,
        PACK,
        REMOUNT,
        READ_AT_ONCE,
        COMPARE_WHEN_DUE
    }

    record Step(Action action, RandomTree.Edit edit, long seed) {}

    @Provide
    Arbitrary<List<Step>> steps() {
        Arbitrary<Action> actions = Arbitraries.of(Action.values()).withoutEdgeCases();
        return Combinators.combine(
                        Arbitraries.oneOf(actions, Arbitraries.just(Action.EDIT)),
                        Arbitraries.of(RandomTree.Edit.class),
                        Arbitraries.longs())
                .as(Step::new)
                .list();
    }

    @Property(tries = 25, seed = "20261225", afterFailure = AfterFailureMode.RANDOM_SEED)
    void aMountShowsItsSource(
            @ForAll long treeSeed,
            @ForAll Freshness freshness,
            @ForAll("steps") @Size(min = 10, max = 30) List<Step> steps)
            throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-test-");
                Trial trial = new Trial(Path.of(scratch.path()), treeSeed, freshness)) {
            for (Step step : steps) {
                trial.take(step);
            }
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
            trial.compareWithThePackAlone();
        }
    }

    private static final class Trial implements AutoCloseable {
        private final FakeClock clock = new FakeClock();
        private final NativeBuffer buffer = NativeBuffer.allocate((1 << 20) + Vfs.READ_SLACK_BYTES);
        private final Path source;
        private final RandomTree tree;
        private final Freshness freshness;

        /** Every id that has been handed out for a file, with what it gave. */
        private final Map<Long, String> versions = new HashMap<>();

        private InProcessMount mount;

        Trial(Path scratch, long seed, Freshness freshness) throws IOException {
            this.freshness = freshness;
            source = scratch.resolve("source");
            tree = new RandomTree(source, seed);
            if (seed % 2 == 0) {
                pack(seed);
            }
            mount(OptionalLong.empty());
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

        private void mount(OptionalLong cacheBytes) throws IOException {
            mount = new InProcessMount(
                    source,
                    source.resolveSibling("cache"),
                    cacheBytes,
                    InProcessMount.settings(freshness, TTL, ENOUGH_CHECKS),
                    clock);
        }

        void take(Step step) throws IOException {
            int entriesAReply = 1 + Math.floorMod(step.seed, 3);
            switch (step.action) {
                case EDIT -> tree.edit(step.edit, step.seed);
                case PACK -> {
                    pack(step.seed);
                    clock.advance(Duration.ofSeconds(2));
                    mount.vfs().swapPack();
                }
                case REMOUNT -> {
                    mount.close();
                    mount(step.seed % 4 == 0 ? OptionalLong.of(0) : OptionalLong.empty());
                }
                case READ_AT_ONCE -> walk(Vfs.ROOT, "", entriesAReply, null);
                case COMPARE_WHEN_DUE -> compareWhenDue(entriesAReply);
            }
        }

        void compareWithThePackAlone() throws IOException {
            Files.setAttribute(source, "unix:mode", 0700); // or files that have been made private would stay out
            pack(3);
            mount.close();
            Path pack = source.resolveSibling("source.balefs");
            mount = new InProcessMount(
                    pack,
                    source.resolveSibling("cache"),
                    OptionalLong.empty(),
                    InProcessMount.settings(freshness, TTL, 0),
                    clock);
            versions.clear();
            compareWhenDue(2);
            Path restored = Files.createDirectory(source.resolveSibling("restored"));
            try (Source from = Source.open(pack.toString(), new Traffic());
                    Source to = Source.open(restored.toString(), new Traffic());
                    OpenFiles open = new OpenFiles()) {
                new Unpacker(new PackReader(from, Manifest.read(from), open, PackReader.Use.ONCE), to).run();
            }
            assertThat(RandomTree.snapshot(restored, RandomTree::describeCopy))
                    .isEqualTo(RandomTree.snapshot(source, RandomTree::describeCopy));
        }

        void compareWhenDue(int entriesAReply) throws IOException {
            clock.advance(TTL);
            if (freshness == Freshness.FROZEN) {
                mount.vfs().refresh(SourcePath.ROOT);
            }
            Map<String, String> seen = new TreeMap<>();
            seen.put("/", RandomTree.describe(mount.vfs().getattr(Vfs.ROOT).attributes(), new byte[0]));
            walk(Vfs.ROOT, "", entriesAReply, seen);
            assertThat(seen).isEqualTo(tree.snapshot());
            assertThat(mount.warnings()).isSubsetOf("source_edited");
        }

        /** With {@code seen}, everything must be current and is put there. Without, things may have gone. */
        private void walk(long directory, String path, int entriesAReply, Map<String, String> seen) throws IOException {
            Map<String, Entry> listed = new HashMap<>();
            try {
                listed = list(directory, entriesAReply);
            } catch (ErrnoException e) {
                allowIfGone(e, seen);
            }
            for (String name : RandomTree.names()) {
                try {
                    Entry entry = listed.get(name) != null
                            ? listed.get(name)
                            : mount.vfs().lookup(directory, Name.of(name));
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
            byte[] content = attributes.isRegular()
                    ? read(entry)
                    : attributes.isSymlink() ? mount.vfs().readlink(entry.id()) : new byte[0];
            String description = RandomTree.describe(attributes, content);
            if (attributes.isDirectory()) {
                walk(entry.id(), path, entriesAReply, seen);
            } else {
                assertThat(versions.computeIfAbsent(entry.id(), id -> description))
                        .as("the version that the id of %s names", path)
                        .isEqualTo(description);
            }
            if (attributes.isRegular()) {
                assertThat(tree.everHeld(path, content))
                        .as("%s has had the bytes read", path)
                        .isTrue();
            }
            if (seen != null) {
                seen.put(path, description);
            }
        }

        private byte[] read(Entry file) throws IOException {
            ByteArrayOutputStream content = new ByteArrayOutputStream();
            int piece = file.size() > 100_000 ? 300_001 : file.id() % 2 == 0 ? 1 << 20 : 3000;
            for (int count; (count = mount.vfs().read(file.id(), content.size(), buffer, 0, piece)) > 0; ) {
                content.writeBytes(buffer.toArray(0, count));
            }
            return content.toByteArray();
        }

        /** The names, each with the entry that came with it, if any. */
        private Map<String, Entry> list(long directory, int entriesAReply) throws IOException {
            TinySink sink = new TinySink();
            do {
                sink.room = entriesAReply;
                mount.vfs().readdir(directory, sink.cookie, sink);
            } while (sink.room < entriesAReply);
            assertThat(sink.entries).containsKeys(".", "..");
            return sink.entries;
        }

        @Override
        public void close() throws IOException {
            mount.close();
            buffer.close();
        }
    }

    private static final class TinySink implements DirectorySink {
        final Map<String, Entry> entries = new HashMap<>();
        int room;
        long cookie;

        @Override
        public boolean fits(Name name) {
            return room > 0;
        }

        @Override
        public void add(Name name, long next, int type, long inode, Entry entry) {
            assertThat(entries).doesNotContainKey(name.toString());
            entries.put(name.toString(), entry);
            cookie = next;
            room--;
        }
    }
}
