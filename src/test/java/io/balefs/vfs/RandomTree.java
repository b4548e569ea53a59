package io.balefs.vfs;

import io.balefs.pack.PackEntry;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.FileTime;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.stream.Stream;
import java.util.zip.CRC32C;

/** A real directory that is edited at random, and remembers every content each of its paths has had. */
final class RandomTree {
    private static final List<String> NAMES =
            List.of("a", "b", "c.jpg", "c.cls", ".d", "é ü", "line\nbreak", "n".repeat(200));
    private static final int[] SIZES = {0, 1, 511, 512, 4096, 70_000, 600_000, PackEntry.MAX_SMALL_BYTES + 1};

    /** Longer than a tick of the kernel's clock, so that each edit shows in the timestamps. */
    private static final int TICK_MILLIS = 11;

    private final Path root;
    private final Map<String, Set<Long>> history = new HashMap<>();

    /** The inodes whose bytes have changed with no trace but the ctime. */
    private final Set<Long> overwritten = new HashSet<>();

    private boolean hasHardLinks;
    private boolean changedInPlace;

    enum Edit {
        CREATE,
        OVERWRITE_KEEPING_MTIME,
        REPLACE,
        REMOVE,
        MKDIR,
        RENAME,
        SYMLINK,
        HARD_LINK,
        CHMOD
    }

    RandomTree(Path root, long seed) throws IOException {
        this.root = Files.createDirectory(root);
        Random random = new Random(seed);
        for (int i = 0; i < 24; i++) {
            change(i % 4 == 0 ? Edit.MKDIR : i % 11 == 0 ? Edit.SYMLINK : Edit.CREATE, random);
        }
        remember();
    }

    void edit(Edit edit, long seed) throws IOException {
        Threads.sleep(TICK_MILLIS);
        change(edit, new Random(seed));
        hasHardLinks |= edit == Edit.HARD_LINK;
        changedInPlace |= hasHardLinks || edit == Edit.CHMOD || edit == Edit.OVERWRITE_KEEPING_MTIME;
        remember();
    }

    /** Whether an edit since the last call may have changed a file without changing its directory. */
    boolean takeChangedInPlace() {
        boolean changed = changedInPlace;
        changedInPlace = false;
        return changed;
    }

    boolean wasOverwrittenKeepingMtime(long inode) {
        return overwritten.contains(inode);
    }

    boolean everHeld(String path, byte[] content) {
        return history.getOrDefault(path, Set.of()).contains(checksum(content));
    }

    private void change(Edit edit, Random random) throws IOException {
        Path free = pick(random, path -> Files.isDirectory(path, LinkOption.NOFOLLOW_LINKS))
                .resolve(NAMES.get(random.nextInt(NAMES.size())));
        Path file = pick(random, path -> Files.isRegularFile(path, LinkOption.NOFOLLOW_LINKS));
        Path any = pick(random, path -> !path.equals(root));
        byte[] content = new byte[SIZES[random.nextInt(random.nextInt(4) == 0 ? SIZES.length : SIZES.length - 2)]];
        random.nextBytes(content);
        switch (edit) {
            case CREATE -> Files.write(cleared(free), content);
            case MKDIR -> Files.createDirectory(cleared(free));
            case SYMLINK -> Files.createSymbolicLink(cleared(free), Path.of("../" + random.nextInt(100)));
            case REMOVE -> {
                if (any != null) {
                    cleared(any);
                }
            }
            case RENAME -> {
                if (any != null && !free.startsWith(any) && !any.startsWith(free)) {
                    Files.move(any, cleared(free));
                }
            }
            default -> {
                if (file != null) {
                    changeFile(edit, file, free, content, random);
                }
            }
        }
    }

    private void changeFile(Edit edit, Path file, Path free, byte[] content, Random random) throws IOException {
        if (edit == Edit.REPLACE) {
            Files.move(Files.write(root.resolveSibling("new"), content), file, StandardCopyOption.ATOMIC_MOVE);
        } else if (edit == Edit.CHMOD) {
            Files.setAttribute(file, "unix:mode", 0600 | random.nextInt(0100));
        } else if (edit == Edit.OVERWRITE_KEEPING_MTIME) {
            FileTime before = Files.getLastModifiedTime(file);
            byte[] sameSize = new byte[(int) Files.size(file)];
            random.nextBytes(sameSize);
            Files.setLastModifiedTime(Files.write(file, sameSize), before);
            overwritten.add((Long) Files.getAttribute(file, "unix:ino"));
        } else if (!file.startsWith(free)) {
            Files.createLink(cleared(free), file);
        }
    }

    private static Path cleared(Path path) throws IOException {
        Fd.CWD.remove(Name.of(path.toString()));
        return path;
    }

    /** A directory below the root, or null if there is none. */
    Path anySubdirectory(long seed) throws IOException {
        return pick(new Random(seed), path -> !path.equals(root) && Files.isDirectory(path, LinkOption.NOFOLLOW_LINKS));
    }

    private Path pick(Random random, Predicate<Path> wanted) throws IOException {
        List<Path> paths = paths(root).stream().filter(wanted).toList();
        return paths.isEmpty() ? null : paths.get(random.nextInt(paths.size()));
    }

    private static List<Path> paths(Path root) throws IOException {
        try (Stream<Path> all = Files.walk(root)) {
            return all.sorted().toList();
        }
    }

    private void remember() throws IOException {
        for (Path path : paths(root)) {
            if (Files.isRegularFile(path, LinkOption.NOFOLLOW_LINKS)) {
                history.computeIfAbsent("/" + root.relativize(path), key -> new HashSet<>())
                        .add(checksum(Files.readAllBytes(path)));
            }
        }
    }

    /** Each path, from "/", with what {@link #describe} says of it. */
    Map<String, String> snapshot() throws IOException {
        return snapshot(root, RandomTree::describe);
    }

    static Map<String, String> snapshot(
            Path root, java.util.function.BiFunction<Attributes, byte[], String> description) throws IOException {
        Map<String, String> all = new TreeMap<>();
        for (Path path : paths(root)) {
            Attributes attributes = Fd.CWD.stat(Name.of(path.toString()), Fd.NOFOLLOW, 0);
            byte[] content = attributes.isRegular()
                    ? Files.readAllBytes(path)
                    : attributes.isSymlink()
                            ? ByteStrings.encode(Files.readSymbolicLink(path).toString())
                            : new byte[0];
            all.put("/" + root.relativize(path), description.apply(attributes, content));
        }
        return all;
    }

    static String describe(Attributes file, byte[] content) {
        return describeCopy(file, content) + List.of(file.inode(), file.size(), file.ctime(), file.ctimeNsec());
    }

    /** What a faithful copy has in common with its original. */
    static String describeCopy(Attributes file, byte[] content) {
        return List.of(
                        file.isRegular() ? "regular" : "other",
                        file.mode(),
                        file.links(),
                        file.mtimeNanos(),
                        checksum(content))
                .toString();
    }

    static List<String> names() {
        return NAMES;
    }

    private static long checksum(byte[] content) {
        CRC32C crc = new CRC32C();
        crc.update(content);
        return crc.getValue() << 24 | content.length;
    }
}
