package io.balefs.pack;

import io.balefs.pack.LinkSummary.Destination;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.LocalPaths;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Reduces the places where links end to a few directories. Too small a choice means a mount and a pack for each class
 * folder. Too large a choice means that one link to a README has all of {@code /datasets} packed. These are the rules:
 *
 * <ol>
 *   <li>A link to a directory stands for that directory, and a link to a file for the directory that holds the file.
 *   <li>More than {@value #FEW} siblings give way to their parent.
 *   <li>So do two or more siblings that have no subdirectories, such as class folders or the folders of a cache of
 *       hashes. A pack beside one of those would look like one more class.
 *   <li>A <em>broad</em> directory holds much besides the links' targets. It is chosen only if more than {@value #FEW}
 *       of its entries are linked to, or if a link names the directory itself and the source is not inside it.
 *   <li>A system directory is never chosen.
 *   <li>While there are more than {@value #FEW} directories, siblings give way to a parent that is not broad. Then the
 *       directories with the fewest links are dropped.
 * </ol>
 *
 * <p>The places are kept in a tree of names, which rule 2 prunes as links are added. So memory stays small, and the
 * result does not depend on the order of the links. One thread at a time may call.
 */
public final class LinkDestinations {
    static final int FEW = 8;

    /** Only a tree with at most {@value #FEW} branches at each of many levels can get this large. */
    private static final int MAX_PLACES = 100_000;

    /** Not all of /usr is here, because some sites mount their shared filesystems below it. */
    private static final List<String> SYSTEM_TREES = ByteStrings.split(
            "/bin /boot /dev /etc /lib /lib32 /lib64 /nix /proc /run /sbin /snap /sys /usr/bin /usr/include /usr/lib"
                    + " /usr/lib32 /usr/lib64 /usr/libexec /usr/local /usr/sbin /usr/share /usr/src /var/log /var/spool",
            ' ');

    /** Datasets may lie below these system directories. */
    private static final Set<String> SYSTEM_PARENTS = Set.of(
            "/",
            "/home",
            "/media",
            "/mnt",
            "/opt",
            "/srv",
            "/tmp",
            "/usr",
            "/var",
            "/var/cache",
            "/var/lib",
            "/var/tmp");

    private final String source;
    private final Predicate<String> isMountPoint;
    private final Predicate<String> hasSubdirectories;
    private final Place root = new Place("/");
    private int places;

    /** A directory in which links end, or an ancestor of one. */
    private static final class Place {
        final String path;
        final Map<String, Place> children = new TreeMap<>();

        /** The links that end here or anywhere below. */
        long links;

        /** The links that end at a file in this very directory. */
        long fileLinks;

        boolean isLinkedTo;
        boolean replacesChildren;

        Place(String path) {
            this.path = path;
        }
    }

    LinkDestinations(String source, Predicate<String> isMountPoint, Predicate<String> hasSubdirectories) {
        this.source = source;
        this.isMountPoint = isMountPoint;
        this.hasSubdirectories = hasSubdirectories;
    }

    /** Whether a directory belongs to the operating system, or holds everyone's files, as /home does. */
    public static boolean isSystem(String directory) {
        return SYSTEM_PARENTS.contains(directory)
                || SYSTEM_TREES.stream().anyMatch(tree -> LocalPaths.isWithin(directory, tree));
    }

    void add(LinkResolver.End end) {
        String directory = end.isDirectory() ? end.path() : LocalPaths.parent(end.path());
        if (isSystem(directory)) {
            return;
        }
        Place place = root;
        for (String name : ByteStrings.split(directory, '/')) {
            if (!place.replacesChildren
                    && place.children.size() == FEW
                    && !place.children.containsKey(name)
                    && !isSystem(place.path)) {
                place.replacesChildren = true;
                places -= descendants(place);
                place.children.clear();
            }
            if (place.replacesChildren) {
                return;
            }
            if (!place.children.containsKey(name)) {
                if (places >= MAX_PLACES) {
                    return;
                }
                places++;
            }
            String path = LocalPaths.join(place.path, name);
            place = place.children.computeIfAbsent(name, absent -> new Place(path));
            place.links++;
        }
        place.isLinkedTo |= end.isDirectory();
        place.fileLinks += end.isDirectory() ? 0 : 1;
    }

    private static int descendants(Place place) {
        return place.children.values().stream()
                .mapToInt(child -> 1 + descendants(child))
                .sum();
    }

    /** At most {@value #FEW} directories, sorted by path. */
    List<Destination> choose() {
        List<Place> chosen = choose(root, false);
        if (chosen.size() > FEW) {
            chosen = choose(root, true);
        }
        return chosen.stream()
                .sorted(Comparator.comparingLong(place -> -place.links))
                .limit(FEW)
                .map(place -> new Destination(place.path, place.links))
                .sorted(Comparator.comparing(Destination::path))
                .toList();
    }

    private List<Place> choose(Place place, boolean joinsAnySiblings) {
        if (isChosenOutright(place)) {
            return List.of(place);
        }
        List<Place> below = new ArrayList<>();
        place.children.values().forEach(child -> below.addAll(choose(child, joinsAnySiblings)));
        List<String> siblings = below.stream()
                .map(chosen -> chosen.path)
                .filter(path -> LocalPaths.parent(path).equals(place.path))
                .toList();
        return siblings.size() > 1
                        && !isBroad(place.path)
                        && (joinsAnySiblings || siblings.stream().noneMatch(hasSubdirectories))
                ? List.of(place)
                : below;
    }

    private boolean isChosenOutright(Place place) {
        return !isSystem(place.path)
                && (place.replacesChildren
                        || (place.fileLinks > 0 && place.fileLinks + place.children.size() > FEW)
                        || (place.fileLinks > 0 && !isBroad(place.path))
                        || (place.isLinkedTo && !LocalPaths.isWithin(source, place.path)));
    }

    /** A directory named bin is broad because a venv links to the one program in it. */
    private boolean isBroad(String directory) {
        String parent = LocalPaths.parent(directory);
        return isSystem(directory)
                || LocalPaths.isWithin(source, directory)
                || parent.equals("/")
                || Stream.of("home", "users").anyMatch(LocalPaths.name(parent)::equals)
                || LocalPaths.name(directory).equals("bin")
                || isMountPoint.test(directory);
    }
}
