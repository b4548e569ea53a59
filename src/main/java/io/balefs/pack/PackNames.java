package io.balefs.pack;

import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The names in a pack directory. Every name but the manifest's and {@link #AUTO_PACK} carries a {@link #generationId}. */
public final class PackNames {
    public static final String SUFFIX = ".balefs";

    /** A file that a manifest may name. */
    public static final Pattern PART = Pattern.compile("(shard|index|external)-[0-9a-f]{12}[-.].*");

    public static final Pattern SHARD = Pattern.compile("shard-[0-9a-f]{12}-\\d+\\.tar");

    /** The private directory of a packer that is running, or that has left work to resume. */
    public static final Pattern WORK = Pattern.compile("work-[0-9a-f]{12}");

    /**
     * A directory through which packers that build on one generation coordinate: a claim to publish the next
     * generation, or the marks of a job's finished tasks.
     */
    public static final Pattern COORDINATION = Pattern.compile("(next|tasks)-([0-9a-f]{12})(-of-\\d+)?");

    /** The directory in which mounts with {@code --auto-pack} agree on which of them packs. */
    public static final Name AUTO_PACK = Name.of("auto-pack");

    private static final String RESUME_LOG_PREFIX = "ledger-";

    private PackNames() {}

    /** The name of one file of a resume log, in a work directory. */
    public static String resumeLog(int number) {
        return RESUME_LOG_PREFIX + number;
    }

    public static boolean isResumeLog(Name name) {
        return name.toString().startsWith(RESUME_LOG_PREFIX);
    }

    /** The first 12 digits of a manifest's generation, or 12 zeros where there is no manifest. */
    public static String generationId(@Nullable Manifest manifest) {
        return manifest == null ? "0".repeat(12) : manifest.generation().substring(0, 12);
    }

    /** Whether a name belongs in a pack directory. */
    public static boolean belongsInPack(Name name) {
        return name.equals(Manifest.FILE)
                || name.equals(AUTO_PACK)
                || name.toString().equals("lost+found")
                || Stream.of(PART, WORK, COORDINATION)
                        .anyMatch(kind -> kind.matcher(name.toString()).matches());
    }

    /** Whether a missing manifest has been lost, and is not just waiting for a first run to end. */
    public static boolean hasShardsAndNoPacker(PosixSource directory) throws IOException {
        List<Name> names = directory.root().names();
        return names.stream().anyMatch(name -> PART.matcher(name.toString()).matches())
                && names.stream()
                        .noneMatch(name -> WORK.matcher(name.toString()).matches());
    }

    /** Whether a directory is a pack, whole or damaged. A dataset's own manifest.json does not make it one. */
    public static boolean isPack(PosixSource directory) throws IOException {
        boolean hasManifest = directory.exists(SourcePath.ROOT.child(Manifest.FILE));
        // Listing a dataset's root could take long. So a directory without a manifest is listed only if its name ends
        // in .balefs.
        if (!hasManifest && !directory.location().endsWith(SUFFIX)) {
            return false;
        }
        AtomicBoolean hasParts = new AtomicBoolean();
        directory.list(
                SourcePath.ROOT,
                (name, type, inode) -> hasParts.compareAndSet(
                        false, PART.matcher(name.toString()).matches()));
        return hasParts.get();
    }

    /** Where a source's pack is unless the user says otherwise: beside it, never inside. */
    public static String defaultPath(String sourcePath) {
        return sourcePath + SUFFIX;
    }

    /** The error for a pack that a command needs and cannot open. */
    public static UserError unusable(PosixSource pack, IOException cause) {
        return new UserError("cannot use the pack " + pack.location() + ": "
                + (cause instanceof ErrnoException ? "cannot read its manifest: " : "") + cause.getMessage()
                + ". balefs pack rebuilds a lost manifest or index from the shards.");
    }
}
