package io.balefs.mount;

import io.balefs.control.Status;
import io.balefs.sys.LocalPaths;
import io.balefs.util.HumanFormat;
import io.balefs.vfs.packs.PackGenerations;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Says why a mount helps little, and what would help. The answer follows from counters alone, and asks nothing of the
 * source. docs/jobs.md states the rules.
 */
public final class Adviser {
    /** With fewer requests than this, no remedy is worth the user's time. */
    private static final int FEW_REQUESTS = 100;

    /** A mount helps little if it asks the source more often than once for this many files. */
    private static final int FILES_PER_REQUEST = 8;

    /** An ioctl costs the job about 20 µs, so this many a second are 2 % of a core. */
    private static final int IOCTLS_PER_SECOND = 1000;

    /** Using a pack opens its directory, its manifest, its index and a few shards. */
    private static final int OPENS_PER_PACK = 6;

    private static final int FEW_IOCTLS = 2000;

    /** The warnings that say why a pack serves less than it should. Each one's message has its remedy. */
    private static final Set<String> PACK_WARNINGS =
            Set.of(PackGenerations.STALE_WARNING, "pack_foreign", "pack_damaged");

    /** The reasons, with the most useful first. */
    enum Reason {
        LINKS_LEAD_OUTSIDE,
        STALE_PACK,
        NO_PACK,
        FOLDER_PER_SAMPLE,
        NO_CLUSTER,
        CACHE_TOO_SMALL,
        NOTHING_READ,
        PYTHON_IOCTL;

        String kind() {
            return name().toLowerCase(Locale.ROOT);
        }

        Status.Advice because(String message) {
            return new Status.Advice(kind(), message);
        }
    }

    /**
     * What the advice needs to know of a mount beyond its status.
     *
     * @param outsideLinks how many followed symlinks end at or below each path that the daemon has no mount of
     * @param directories how many different directories the source has been asked about
     * @param uncachedBytes the bytes that were read from the source and not kept; 0 unless the cache has been full
     * @param wantsPacks false under {@code --no-packs}
     */
    record Evidence(Map<String, Long> outsideLinks, long directories, long uncachedBytes, boolean wantsPacks) {}

    private final Status status;
    private final Evidence evidence;
    private final long files;
    private final String source;

    private Adviser(Status status, Evidence evidence) {
        this.status = status;
        this.evidence = evidence;
        files = status.served().filesServed();
        source = HumanFormat.shellWord(status.source());
    }

    /** The advice for a mount that is still serving, or null if there is nothing to improve. */
    static Status.@Nullable Advice forMount(Status status, Evidence evidence) {
        Adviser adviser = new Adviser(status, evidence);
        return Arrays.stream(Reason.values())
                .map(adviser::examine)
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
    }

    /**
     * The one most useful piece of advice for the mounts of a job that has ended, or null.
     *
     * @param wasNamed says of a mount whether the user named its source, and so expected it to be read
     * @param hasFailed whether the job has failed, which is reason enough for its not having read anything
     */
    public static Status.@Nullable Advice forJob(List<Status> mounts, Predicate<Status> wasNamed, boolean hasFailed) {
        List<String> order = Arrays.stream(Reason.values()).map(Reason::kind).toList();
        return mounts.stream()
                .sorted(Comparator.comparingLong(mount -> -mount.sourceLoad().metadataRequests()))
                .map(mount -> wasNamed.test(mount) ? forNamed(mount, mounts, hasFailed) : forLinked(mount))
                .filter(Objects::nonNull)
                .min(Comparator.comparingInt(advice -> order.indexOf(advice.kind())))
                .orElse(null);
    }

    private static Status.@Nullable Advice forNamed(Status mount, List<Status> all, boolean hasFailed) {
        return mount.advice() == null && !hasFailed && wasUnused(mount, all) ? nothingRead(mount) : mount.advice();
    }

    /** Packing a linked directory by its own path could put a pack among another dataset's class folders. */
    private static Status.@Nullable Advice forLinked(Status mount) {
        Status.Advice advice = mount.advice();
        return advice != null && advice.kind().equals(Reason.NO_PACK.kind()) && mount.autoPack() == null
                ? Reason.NO_PACK.because(
                        "the job's links lead to " + mount.source()
                                + ", which has no pack. Run balefs pack --follow-links once on the source that holds the links.")
                : advice;
    }

    /**
     * A mount that leads to another mount, or only holds links, has been used if any name was looked up in it. A folder
     * for checkpoints may well go unused. A job that reads no file at all may have come to list the tree.
     */
    private static boolean wasUnused(Status mount, List<Status> all) {
        Status.Served served = mount.served();
        long lookups = served.lookupsFromCache() + served.lookupsFromSource();
        boolean othersWereRead = all.stream().anyMatch(other -> other.served().filesServed() > 0);
        return mount.restarts() == 0
                && served.filesServed() == 0
                && mount.sourceLoad().bytesWritten() == 0
                && (othersWereRead ? lookups == 0 && !mount.writable() : lookups < FEW_REQUESTS);
    }

    private static Status.Advice nothingRead(Status mount) {
        return Reason.NOTHING_READ.because("nothing was read under " + mount.source() + ". "
                + (mount.mountpoint().equals(mount.source())
                        ? "Give balefs run the directory that the job reads, and start the job's processes inside it."
                        : "The mount was at another path, which the job must take from {} or $BALEFS_ROOT."));
    }

    private Status.@Nullable Advice examine(Reason reason) {
        String message =
                switch (reason) {
                    case LINKS_LEAD_OUTSIDE -> linksLeadOutside();
                    case STALE_PACK -> stalePack();
                    case NO_PACK -> noPack();
                    case FOLDER_PER_SAMPLE -> folderPerSample();
                    case NO_CLUSTER -> noCluster();
                    case CACHE_TOO_SMALL -> cacheTooSmall();
                    case NOTHING_READ -> null; // this can be told only when a job has ended
                    case PYTHON_IOCTL -> pythonIoctl();
                };
        return message == null ? null : reason.because(message);
    }

    private boolean asksOften(long requests) {
        return requests >= FEW_REQUESTS && requests * FILES_PER_REQUEST > files;
    }

    /** About how many files the source was asked for one by one. */
    private long opens() {
        return status.sourceLoad().calls().getOrDefault("open", 0L) - OPENS_PER_PACK * packsUsed();
    }

    private long packsUsed() {
        return status.packsUsed() == null ? 0 : status.packsUsed().count();
    }

    private @Nullable String linksLeadOutside() {
        long links = evidence.outsideLinks.values().stream()
                .mapToLong(Long::longValue)
                .sum();
        if (links * FILES_PER_REQUEST <= files) {
            return null;
        }
        String directory = evidence.outsideLinks.keySet().stream()
                .reduce(Adviser::commonDirectory)
                .orElseThrow();
        if (directory.equals("/")) {
            directory = Collections.max(evidence.outsideLinks.entrySet(), Map.Entry.comparingByValue())
                            .getKey() + " and elsewhere";
        }
        return HumanFormat.count(links, "link", "links") + " under " + status.source() + " led outside, to "
                + directory + ", where balefs serves nothing. Run balefs pack --follow-links " + source
                + " once, and the job with balefs run --follow-links.";
    }

    private static String commonDirectory(String one, String other) {
        String common = one;
        while (!LocalPaths.isWithin(other, common)) {
            common = LocalPaths.parent(common);
        }
        return common;
    }

    private @Nullable String stalePack() {
        // A directory that has changed costs a request for each of its files, even where the pack has their bytes.
        if (!asksOften(status.sourceLoad().metadataRequests())) {
            return null;
        }
        return status.warnings().stream()
                .filter(warning -> PACK_WARNINGS.contains(warning.kind()))
                .map(warning -> (warning.kind().equals(PackGenerations.STALE_WARNING) ? "stale pack: " : "")
                        + warning.message() + ".")
                .findFirst()
                .orElse(null);
    }

    private @Nullable String noPack() {
        Status.AutoPack autoPack = status.autoPack();
        boolean packedMeanwhile = autoPack != null && autoPack.state().equals("published");
        if (!evidence.wantsPacks
                || (status.pack() != null && !packedMeanwhile)
                || !asksOften(opens())
                || files < FEW_REQUESTS) {
            return null;
        }
        if (packedMeanwhile) {
            return status.source()
                    + " had no current pack until --auto-pack made one. Later jobs have that pack from the start.";
        }
        if (packsUsed() > 0) {
            return "only parts of " + status.source()
                    + " have packs, and the source was asked for each file of the others."
                    + " Run balefs pack on each dataset there that the job reads.";
        }
        String cause = status.source() + " has no pack, so the source was asked for each file. ";
        if (status.writable()) {
            return cause + "Run balefs pack " + source + " once."; // --auto-pack leaves a writable source alone
        }
        return cause
                + (autoPack == null ? "Run balefs pack " + source + " once, or add --auto-pack." : describe(autoPack));
    }

    private static String describe(Status.AutoPack autoPack) {
        return switch (autoPack.state()) {
            case "packing" ->
                "--auto-pack has packed " + HumanFormat.count(autoPack.filesDone(), "file", "files")
                        + " so far, and goes on in the next job.";
            case "elsewhere" -> "Another mount is making one with --auto-pack.";
            case "failed" -> "--auto-pack failed: " + autoPack.detail() + ".";
            default ->
                "--auto-pack has not started yet"
                        + (autoPack.detail().isEmpty() ? "." : ": " + autoPack.detail() + ".");
        };
    }

    private @Nullable String folderPerSample() {
        if (!status.freshness().equals("auto") || files < FEW_REQUESTS || !asksOften(evidence.directories)) {
            return null;
        }
        return status.source() + " has a folder for every few files (" + HumanFormat.count(evidence.directories)
                + " for " + HumanFormat.count(files) + "), and the source was asked about each folder."
                + " If the dataset seldom changes, add --freshness sampled.";
    }

    /** Small files without a pack are not shared, but then the advice to pack comes first. */
    private @Nullable String noCluster() {
        int nodes = status.checks() == null ? 1 : status.checks().nodes();
        Status.Cluster cluster = status.cluster();
        if (nodes == 1
                || files == 0
                || status.sourceLoad().bytesRead() == 0
                || (cluster != null && cluster.mostMembers() != 1)) {
            return null;
        }
        if (cluster != null) {
            return "this job has " + HumanFormat.count(nodes) + " nodes, but this one found no other through "
                    + cluster.directory()
                    + ". Check that every node sees that directory and has its own --cache-dir, and that --cluster-address and the firewall let them reach each other.";
        }
        return "this job has " + HumanFormat.count(nodes) + " nodes, and each read " + status.source()
                + " from the source by itself."
                + " Add --cluster DIR, with a private directory on the shared filesystem, and they fetch the data once between them.";
    }

    private @Nullable String cacheTooSmall() {
        Status.CacheInfo cache = status.cache();
        // A user who turns the cache off knows that.
        if (cache.limitBytes() == 0
                || evidence.uncachedBytes * 4 <= status.sourceLoad().bytesRead()) {
            return null;
        }
        return "the cache (" + HumanFormat.size(cache.limitBytes()) + ") is too small for " + status.source() + ": "
                + HumanFormat.size(evidence.uncachedBytes) + " came from the source and was not kept."
                + " Raise --cache-size, or put --cache-dir on a larger local disk.";
    }

    private @Nullable String pythonIoctl() {
        long ioctls = status.kernelRequests().getOrDefault("ioctl", 0L);
        long all = status.kernelRequests().values().stream()
                .mapToLong(Long::longValue)
                .sum();
        if (ioctls < FEW_IOCTLS || ioctls * 2 <= all || ioctls < IOCTLS_PER_SECOND * status.uptimeSeconds()) {
            return null;
        }
        return "Python's open() sent an ioctl for each file, " + HumanFormat.count(ioctls)
                + " in all, which was most of the mount's work. Run the job with balefs run --fast-python.";
    }
}
