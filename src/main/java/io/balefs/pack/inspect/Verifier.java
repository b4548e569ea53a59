package io.balefs.pack.inspect;

import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackReader;
import io.balefs.pack.PackSubtree;
import io.balefs.pack.VerifiedContents;
import io.balefs.pack.work.OrderedExecutor;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Compares a pack with its source or, without a source, checks the pack by itself. */
public final class Verifier extends Inspection {
    private final @Nullable PosixSource source;
    private final SourcePath inner;
    private final boolean deep;

    /** What the findings add up to. Where several apply, the first of these is given. */
    public enum Verdict {
        DAMAGED,
        /** Errors kept some entries from being checked. */
        NOT_FULLY_CHECKED,
        DIFFERS_FROM_SOURCE,
        /** Nothing is wrong, although the pack may leave files on the source. */
        GOOD
    }

    /** With {@code deep}, every checksum is checked and every byte compared. */
    public Verifier(PackReader files, @Nullable PosixSource source, boolean deep) {
        this(files, source, SourcePath.ROOT, deep);
    }

    /** For a source that lies at {@code inner} in the pack. The pack's other entries are not checked. */
    public Verifier(PackReader files, @Nullable PosixSource source, SourcePath inner, boolean deep) {
        super(files);
        this.inner = inner;
        this.source = source;
        this.deep = deep;
    }

    public Verdict verdict() {
        if (findings.count(Problem.DAMAGED) > 0) {
            return Verdict.DAMAGED;
        }
        if (findings.count(Problem.FAILED) > 0) {
            return Verdict.NOT_FULLY_CHECKED;
        }
        long differences =
                findings.count(Problem.ADDED) + findings.count(Problem.REMOVED) + findings.count(Problem.CHANGED);
        return differences > 0 ? Verdict.DIFFERS_FROM_SOURCE : Verdict.GOOD;
    }

    /** Whether the pack is fit for use. A pack that has no source to fall back on must also hold everything. */
    public boolean passed() {
        return source == null ? foundNothing() : verdict() == Verdict.GOOD;
    }

    /** An ancestor's pack is no safe copy of a subdirectory, because the next repack drops what has been deleted. */
    @Override
    public boolean standsAlone() {
        return inner.isRoot() && foundNothing();
    }

    @Override
    public void run() throws IOException {
        try (OrderedExecutor executor = OrderedExecutor.start()) {
            for (int i = 0; i < files.manifest().shards().size(); i++) {
                int shard = i;
                executor.submit(() -> attempt(SourcePath.of("shard " + shard), () -> files.checkPresent(shard)));
            }
            PackIndex index = PackIndex.open(files);
            PackIndex.Visitor visitor =
                    (path, entry) -> executor.submit(() -> process(path, () -> check(index, path, entry)));
            if (inner.isRoot()) {
                scan(index, visitor);
                executor.finish();
                noteUnnamedGaps();
            } else {
                scan(new PackSubtree(index, inner), visitor);
                executor.finish();
            }
        } catch (PackFormatException e) {
            findings.add(Problem.DAMAGED, "the index: " + e.getMessage());
        }
    }

    private void check(PackIndex index, SourcePath path, PackEntry entry) throws IOException {
        if (entry.needsSource()) {
            findings.add(Problem.NOT_PACKED, path.toString());
        }
        boolean withData = deep && entry.isPacked();
        try {
            if (source != null
                    && compare(source, index, path, entry)
                    && withData
                    && compareBytes(source, path, entry)) {
                return;
            }
        } catch (ErrnoException e) {
            if (!e.isAbsent()) {
                throw e;
            }
            if (entry.kind() != PackEntry.Kind.SELF) {
                findings.add(Problem.REMOVED, path.toString());
            }
        }
        if (withData) {
            VerifiedContents.stream(files, entry, (offset, bytes, length) -> {});
        }
    }

    /**
     * Reads the file as a job would, without O_DIRECT, and returns whether the packed copy is the same. Bytes that
     * differ under unchanged attributes count as damage, because only a full repack would replace them.
     */
    private boolean compareBytes(PosixSource original, SourcePath path, PackEntry entry) throws IOException {
        try (SourceFile file = original.open(path)) {
            if (VerifiedContents.matches(files, entry, file, entry.attributes().size())) {
                return true;
            }
            if (file.holds(entry.attributes(), true)) {
                throw new PackFormatException(
                        "its packed bytes differ from the source's, although the file has not changed");
            }
            findings.add(Problem.CHANGED, path.toString());
            return false;
        }
    }

    /**
     * Returns whether the entry looks current. A directory's times are not compared, because the names that were added
     * to it or removed from it are reported instead.
     */
    private boolean compare(PosixSource original, PackIndex index, SourcePath path, PackEntry entry)
            throws IOException {
        if (entry.kind() == PackEntry.Kind.SELF) {
            original.list(path, (name, type, inode) -> {
                if (index.find(entry.directory(), name) == null) {
                    noteAdded(original, path.child(name), type);
                }
            });
            return true;
        }
        Attributes packed = entry.attributes();
        Attributes current = original.stat(path, true);
        boolean same = entry.kind() == PackEntry.Kind.NAME_ONLY
                || (packed.isDirectory()
                        ? current.mode() == packed.mode()
                                && current.uid() == packed.uid()
                                && current.gid() == packed.gid()
                        : current.sameVersion(packed));
        if (!same) {
            findings.add(Problem.CHANGED, path.toString());
        }
        return same;
    }

    private void noteAdded(PosixSource original, SourcePath path, int type) throws IOException {
        findings.add(Problem.ADDED, path.toString());
        attempt(path, () -> {
            if (type == Attributes.DIRECTORY
                    || (type == 0 && original.stat(path, false).isDirectory())) {
                original.list(path, (name, inner, inode) -> noteAdded(original, path.child(name), inner));
            }
        });
    }
}
