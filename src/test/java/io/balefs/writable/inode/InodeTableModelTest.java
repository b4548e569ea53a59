package io.balefs.writable.inode;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.vfs.Vfs;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import net.jqwik.api.Arbitraries;
import net.jqwik.api.Arbitrary;
import net.jqwik.api.Combinators;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.Provide;

/** Drives an {@link InodeTable} and a map of plain objects with the same random steps, and compares them after each. */
class InodeTableModelTest {
    private static final int NUMBERS = 8;
    private static final List<Name> NAMES =
            List.of(Name.of("a"), Name.of("b".repeat(40)), Name.of("c".repeat(41)), Name.of("d".repeat(255)));

    enum Action {
        CREATE,
        LOOK_UP,
        LOOK_UP_CACHED,
        FORGET,
        MOVE,
        UNLINK,
        WRITE_IN,
        UNBIND,
        RESTART,
        CRASH_WHILE_ADDING
    }

    record Step(Action action, long seed) {}

    private static final class Expected {
        final long id;
        final long number;
        final boolean isDirectory;
        final List<Link> links = new ArrayList<>();
        long lookups = 1;
        long cacheId = Inode.UNBOUND;
        long version;
        boolean written;
        boolean writtenBelow;
        boolean retired;

        Expected(long id, long number, boolean isDirectory) {
            this.id = id;
            this.number = number;
            this.isDirectory = isDirectory;
        }
    }

    @Provide
    Arbitrary<List<Step>> steps() {
        return Combinators.combine(Arbitraries.of(Action.class), Arbitraries.longs())
                .as(Step::new)
                .list()
                .ofMinSize(80)
                .ofMaxSize(80);
    }

    @Property(tries = 60)
    void theTableAgreesWithAMapThroughRestartsAndCrashes(@ForAll("steps") List<Step> steps) throws IOException {
        try (SlabFixture shared = new SlabFixture()) {
            Model model = new Model(shared);
            for (Step step : steps) {
                model.apply(step.action, new Random(step.seed));
                model.check();
            }
        }
    }

    private static final class Model implements InodeTable.BindingChecks {
        final SlabFixture shared;
        final Map<Long, Expected> inodes = new TreeMap<>();
        final Set<Long> freedIds = new HashSet<>();
        long directoryMoves;

        Model(SlabFixture shared) {
            this.shared = shared;
            Expected root = new Expected(Inode.ROOT_ID, -1, true);
            root.cacheId = Vfs.ROOT;
            inodes.put(root.id, root);
        }

        @Override
        public boolean isOutdated(Attributes version) {
            return false;
        }

        @Override
        public boolean hasHandles(long inodeId) {
            return false;
        }

        void apply(Action action, Random random) throws IOException {
            InodeTable table = shared.table;
            List<Expected> all = List.copyOf(inodes.values());
            Expected any = pick(all, random);
            Expected parent =
                    pick(all.stream().filter(inode -> inode.isDirectory).toList(), random);
            Link link = new Link(parent.id, pick(NAMES, random));
            long number = 1L + random.nextInt(NUMBERS);
            Attributes file = SlabFixture.attributes(
                    number % 2 == 0 ? Attributes.DIRECTORY : Attributes.REGULAR,
                    number,
                    1 + random.nextInt(2),
                    random.nextInt(2));
            Expected known = byNumber(number);
            switch (action) {
                case CREATE -> added(table.registerNew(link, file), link, file);
                case LOOK_UP -> lookUp(link, file, known);
                case LOOK_UP_CACHED -> lookUpCached(link, file, known, 100 + random.nextInt(100));
                case FORGET -> {
                    long count = random.nextBoolean() ? any.lookups : Math.min(1, any.lookups);
                    table.forget(any.id, count);
                    any.lookups -= count;
                    freeIfUnused(any);
                }
                case MOVE -> {
                    if (known != null
                            && !known.links.isEmpty()
                            && !known.links.get(0).equals(link)) {
                        Link from = known.links.get(0);
                        table.move(file, from, link);
                        if (!isAtOrBelow(parent.id, known)) {
                            relink(known, link);
                            known.links.remove(from);
                        }
                    }
                }
                case UNLINK -> {
                    if (known != null && !known.links.isEmpty()) {
                        table.unlink(file, known.links.remove(random.nextInt(known.links.size())));
                        if (known.isDirectory || file.links() == 1) {
                            known.cacheId = Inode.UNBOUND;
                            retire(known);
                        }
                    }
                }
                case WRITE_IN -> assertThat(table.markWritten(parent.id)).isEqualTo(markWritten(parent));
                case UNBIND -> {
                    assertThat(table.unbind(any.id)).isEqualTo(any.cacheId != Inode.UNBOUND);
                    any.cacheId = Inode.UNBOUND;
                }
                case RESTART -> shared.restart();
                case CRASH_WHILE_ADDING -> {
                    // The daemon dies after storing a new inode's link, and before publishing the inode.
                    new InodeLinks(shared.slab).replaceAll(shared.slab.allocate(), link);
                    shared.restart();
                }
            }
        }

        private void lookUp(Link link, Attributes file, Expected known) throws IOException {
            long id = shared.table.registerDirect(link, file, false).inodeId();
            if (known != null
                    && (known.isDirectory
                            ? !isAtOrBelow(link.parentId(), known)
                            : known.cacheId == Inode.UNBOUND || known.version == file.size())) {
                lookedUp(id, known, link);
            } else {
                added(id, link, file);
            }
        }

        private void lookUpCached(Link link, Attributes file, Expected known, long cacheId) throws IOException {
            long id = file.isDirectory()
                    ? shared.table.registerCachedDirectory(link, file, cacheId, true, directoryMoves, this)
                    : shared.table.registerCachedFile(link, file, cacheId, true, false, this);
            if (known == null || (!known.isDirectory && known.cacheId == Inode.UNBOUND)) {
                added(id, link, file);
            } else if (known.isDirectory
                    ? !known.written && !known.writtenBelow && known.links.equals(List.of(link))
                    : known.version == file.size()) {
                lookedUp(id, known, link);
            } else {
                assertThat(id).isEqualTo(Inode.NO_ID);
                return;
            }
            inodes.get(id).cacheId = cacheId;
            inodes.get(id).version = file.size();
        }

        private void added(long id, Link link, Attributes file) {
            assertThat(id == Inode.NO_ID || inodes.containsKey(id) || freedIds.contains(id))
                    .as("the id is not new")
                    .isFalse();
            Expected previous = byNumber(file.inode());
            if (previous != null) {
                retire(previous);
            }
            inodes.put(id, new Expected(id, file.inode(), file.isDirectory()));
            inodes.get(id).links.add(link);
        }

        private void lookedUp(long id, Expected known, Link link) {
            assertThat(id).isEqualTo(known.id);
            known.lookups++;
            relink(known, link);
        }

        private void relink(Expected inode, Link link) {
            if (inode.isDirectory && !inode.links.contains(link)) {
                inode.links.clear();
                directoryMoves++;
            }
            inode.links.remove(link);
            inode.links.add(0, link);
            if (inode.links.size() > InodeLinks.MAX_LINKS) {
                inode.links.remove(InodeLinks.MAX_LINKS);
            }
        }

        private List<Long> markWritten(Expected directory) {
            List<Long> flagged = new ArrayList<>();
            if (!directory.written) {
                directory.written = true;
                flagged.add(directory.id);
                for (Expected up = parentOf(directory); up != null && !up.writtenBelow; up = parentOf(up)) {
                    up.writtenBelow = true;
                    flagged.add(up.id);
                }
            }
            return flagged;
        }

        private void retire(Expected inode) {
            inode.retired = true;
            freeIfUnused(inode);
        }

        private void freeIfUnused(Expected inode) {
            if (inode.id != Inode.ROOT_ID
                    && inode.lookups == 0
                    && (inode.retired || !(inode.written || inode.writtenBelow))) {
                inodes.remove(inode.id);
                freedIds.add(inode.id);
            }
        }

        private Expected byNumber(long number) {
            return inodes.values().stream()
                    .filter(inode -> inode.number == number && !inode.retired)
                    .findAny()
                    .orElse(null);
        }

        private Expected parentOf(Expected inode) {
            return inode.links.isEmpty() ? null : inodes.get(inode.links.get(0).parentId());
        }

        private boolean isAtOrBelow(long directoryId, Expected ancestor) {
            Expected up = inodes.get(directoryId);
            while (up != null && up.id != ancestor.id) {
                up = parentOf(up);
            }
            return up != null;
        }

        private Optional<SourcePath> pathOf(Link link) {
            Expected parent = inodes.get(link.parentId());
            if (link.parentId() == Inode.ROOT_ID) {
                return Optional.of(SourcePath.ROOT.child(link.name()));
            }
            return parent == null || parent.links.isEmpty()
                    ? Optional.empty()
                    : pathOf(parent.links.get(0)).map(path -> path.child(link.name()));
        }

        void check() throws IOException {
            InodeTable table = shared.table;
            int linkCells = 0;
            for (Expected expected : inodes.values()) {
                Inode inode = table.get(expected.id);
                assertThat(List.of(
                                inode.isDirectory(),
                                inode.cacheId(),
                                inode.has(Inode.Flag.RETIRED),
                                inode.isModified(),
                                table.links(expected.id)))
                        .isEqualTo(List.of(
                                expected.isDirectory,
                                expected.cacheId,
                                expected.retired,
                                expected.written || expected.writtenBelow,
                                expected.links));
                if (expected.id != Inode.ROOT_ID) {
                    assertThat(table.paths(expected.id))
                            .isEqualTo(expected.links.stream()
                                    .flatMap(link -> pathOf(link).stream())
                                    .toList());
                }
                for (Link link : expected.links) {
                    linkCells += (link.name().bytes().length + 39) / 40;
                }
            }
            for (long number = 0; number <= NUMBERS; number++) {
                Expected expected = byNumber(number);
                assertThat(table.findByNumber(SlabFixture.attributes(Attributes.REGULAR, number, 1, 0)))
                        .isEqualTo(expected == null ? null : table.get(expected.id));
            }
            assertThat(freedIds).allMatch(id -> table.getIfPresent(id) == null);
            assertThat(table.directoryMoves()).isEqualTo(directoryMoves);
            assertThat(shared.countCells(SharedSlab.Kind.INODE)).isEqualTo(inodes.size());
            assertThat(shared.countCells(SharedSlab.Kind.LINK)).isEqualTo(linkCells);
        }

        private static <T> T pick(List<T> items, Random random) {
            return items.get(random.nextInt(items.size()));
        }
    }
}
