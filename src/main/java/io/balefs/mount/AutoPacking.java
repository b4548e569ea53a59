package io.balefs.mount;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.autopack.AutoPackState;
import io.balefs.autopack.AutoPacker;
import io.balefs.autopack.MountToPack;
import io.balefs.autopack.PackingQueue;
import io.balefs.pack.PackPlaces;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackLocator;
import io.balefs.vfs.read.CachedFiles;
import java.io.Closeable;
import java.io.IOException;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Connects one mount to its {@link AutoPacker}, if its options ask for one. Any thread may call. */
final class AutoPacking implements MountToPack, Closeable {
    private final MountSpec spec;
    private final PosixSource source;
    private final FilesystemStack stack;
    private final PackingQueue queue;
    private final PackPlaces places;
    private final CachedFiles cachedFiles;
    private final Runnable leaveQueue;

    private volatile @Nullable AutoPacker packer;

    @GuardedBy("this")
    private boolean closed;

    /** The paths in the spec's options are absolute. */
    AutoPacking(MountSpec spec, PosixSource source, FilesystemStack stack, PackingQueue queue) {
        this.spec = spec;
        this.source = source;
        this.stack = stack;
        this.queue = queue;
        places = PackChoice.ownPlaces(spec, source);
        cachedFiles = new CachedFiles(stack.dataCache(), FilesystemStack.keyOf(source));
        leaveQueue = queue.yieldTo(source.metrics());
    }

    synchronized void start() {
        if (packer == null && !closed && whyOff() == null) {
            packer = AutoPacker.start(this, queue, Clock.SYSTEM);
        }
    }

    /** These are no faults, because the option may be a default, or be meant for another source of the same job. */
    private @Nullable String whyOff() {
        if (!spec.get(MountOption.AUTO_PACK)) {
            return "";
        }
        if (spec.get(MountOption.NO_PACKS)) {
            return "--no-packs was given";
        }
        if (spec.get(MountOption.WRITABLE)) {
            return "a writable source is not packed automatically";
        }
        return stack.isStandalone() ? "the source is itself a pack" : null;
    }

    AutoPackState state() {
        AutoPacker started = packer;
        String whyOff = whyOff();
        if (whyOff != null) {
            return AutoPackState.of(AutoPackState.Phase.OFF, whyOff);
        }
        return started == null ? AutoPackState.of(AutoPackState.Phase.WAITING, "") : started.state();
    }

    @Override
    public PosixSource source() {
        return source;
    }

    @Override
    public Warnings warnings() {
        return stack.warnings();
    }

    @Override
    public int nodes() {
        return spec.nodes();
    }

    @Override
    public @Nullable PackInUse pack() {
        PackLocator.OpenedPack pack = stack.vfs().pack();
        return pack == null
                ? null
                : new PackInUse(pack.files().location(), pack.files().manifest(), pack.index());
    }

    @Override
    public boolean isAncestors(PackInUse pack) throws IOException {
        return spec.get(MountOption.PACKS).isEmpty()
                && !places.of(source.location()).contains(pack.path())
                && places.covering(source)
                        .filter(covering -> !covering.inner().isRoot())
                        .isPresent();
    }

    /** The packer's crawl finds the packs beside subdirectories. The store has a directory only above a pack. */
    @Override
    public boolean hasPacksBelow() {
        return stack.vfs().packsUsed().count() > 0
                || places.store()
                        .filter(store -> LocalPaths.exists(store + source.location()))
                        .isPresent();
    }

    @Override
    public boolean hasNoticedStalePack() {
        return warnings().latest().stream().anyMatch(warning -> warning.kind().equals(PackGenerations.STALE_WARNING));
    }

    @Override
    public Target prepareTarget() throws IOException {
        Optional<String> named = spec.get(MountOption.PACKS);
        String path = PathArguments.outside(
                source.location(), "pack directory", named.isPresent() ? named.get() : places.forWriting(source));
        PathArguments.outside(source.location(), "temporary directory (TMPDIR)", TemporaryDirectory.defaultParent());
        if (named.isEmpty() && places.isInTheWayOfHuggingFace(path) && !LocalPaths.exists(path)) {
            throw new UserError("Hugging Face's tools would take " + LocalPaths.name(path)
                    + " for a part of their cache; set BALEFS_PACK_DIR to a shared directory");
        }
        places.prepare(path);
        return new Target(path, named.isPresent());
    }

    @Override
    public void expectNewPack() {
        stack.vfs().preferCachedFiles();
    }

    @Override
    public void notePublished(Target target) {
        var unused = places.notePublished(source, target.path());
    }

    @Override
    public void takeUpNewPack() throws IOException {
        boolean hadNone = pack() == null;
        stack.vfs().switchToNewPack();
        if (hadNone && pack() != null) {
            warnings().withdraw("pack_damaged"); // given for a pack that --packs names and that did not exist yet
        }
    }

    @Override
    public boolean readCached(SourcePath path, Attributes version, NativeBuffer into) {
        return cachedFiles.read(path, version, into);
    }

    @Override
    public void offerToCache(SourcePath path, Attributes version, NativeBuffer bytes) {
        cachedFiles.offer(path, version, bytes);
    }

    @Override
    public synchronized void close() throws IOException {
        closed = true;
        leaveQueue.run();
        AutoPacker started = packer;
        if (started != null) {
            started.close();
        }
    }
}
