package io.balefs.vfs.freshness;

import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.util.Set;

/**
 * The part of {@code environment} freshness that differs from {@code auto}. An import uses a directory for every few
 * files, so checking each directory would cost a tenth of the raw path's requests. But a package manager cannot install,
 * upgrade or remove a package without changing the directory in which it records its packages, here called a
 * <em>register</em>. While a register is as it was packed, the pack is believed about the directories that it stands for:
 *
 * <ul>
 *   <li>A directory named {@code site-packages} or {@code dist-packages} stands for everything below it.
 *   <li>The root's {@code conda-meta} stands for {@code lib/python*} and everything below, while {@code lib} is unchanged
 *       too. It does not stand for the rest of {@code lib}, where pip, npm and R install files without telling conda.
 * </ul>
 *
 * A register is checked once in each TTL, and is always compared with the pack. So this class keeps no state, and a later
 * mount comes to the same answer. Any thread may call.
 */
final class InstalledPackages {
    private static final Set<Name> PIP_REGISTERS = Set.of(Name.of("site-packages"), Name.of("dist-packages"));
    private static final Name CONDA_REGISTER = Name.of("conda-meta");
    private static final Name CONDA_LIBRARIES = Name.of("lib");
    private static final String CONDA_PYTHON_PREFIX = "python";

    private final MetadataCache metadata;
    private final Revalidator revalidator;
    private final DirectoryCheck check;

    /** Checks a directory if it is due, and returns for how many nanoseconds it is fresh. */
    interface DirectoryCheck {
        long ensureChecked(Directory directory) throws IOException;
    }

    InstalledPackages(MetadataCache metadata, Revalidator revalidator, DirectoryCheck check) {
        this.metadata = metadata;
        this.revalidator = revalidator;
        this.check = check;
    }

    /** For how many nanoseconds the registers vouch for a directory; 0 if the directory needs a check of its own. */
    @MayRestart
    long vouchedNanos(Directory directory) throws IOException {
        if (directory.isRoot() || isPipRegister(directory) || !metadata.isAsPacked(directory)) {
            return 0;
        }
        long nanos = Long.MAX_VALUE;
        Directory below = directory;
        for (Directory above = directory.parent(); above != null && !above.isRoot(); above = above.parent()) {
            if (isPipRegister(above)) {
                nanos = Math.min(nanos, unchangedNanos(above));
            } else if (above.depth() == 1
                    && above.path().name().equals(CONDA_LIBRARIES)
                    && below.path().name().toString().startsWith(CONDA_PYTHON_PREFIX)
                    && condaRegister() instanceof Directory register) {
                nanos = Math.min(nanos, Math.min(unchangedNanos(register), unchangedNanos(above)));
            }
            below = above;
        }
        return nanos == Long.MAX_VALUE ? 0 : nanos;
    }

    private static boolean isPipRegister(Directory directory) {
        return PIP_REGISTERS.contains(directory.path().name());
    }

    private Node condaRegister() throws IOException {
        Directory root = metadata.root();
        check.ensureChecked(root);
        Node known = metadata.known(root, CONDA_REGISTER);
        return known != null ? known : revalidator.check(root, CONDA_REGISTER, false);
    }

    /** For how long a directory is known to be as it was packed; 0 if it has changed or gone. */
    private long unchangedNanos(Directory directory) throws IOException {
        try {
            long freshNanos = check.ensureChecked(directory);
            return metadata.isAsPacked(directory) ? freshNanos : 0;
        } catch (IOException e) {
            if (directory.isInRemovedTree()) {
                return 0;
            }
            throw e;
        }
    }
}
