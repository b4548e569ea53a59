package io.balefs.vfs.packs;

import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackOwners;
import io.balefs.pack.PackReader;
import io.balefs.pack.PackSearch;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.util.MayRestart;
import io.balefs.util.Warnings;
import java.io.IOException;

/**
 * What a pack is to its mount: a faster copy beside the source, or the only copy. The role decides where the pack's
 * directory is, whom the pack may belong to, and what happens when part of the pack cannot be read.
 */
public sealed interface PackRole {
    /** The path of the pack's directory. */
    String path();

    /** Whether the user expects a pack at {@link #path}, so that finding none deserves a warning. */
    boolean isExpected();

    /** Whether the pack defines what the mount shows, so that its entries are right without being compared. */
    boolean isAuthoritative();

    /** Opens the directory that the path leads to at present. The caller closes it. */
    @MayRestart
    PosixSource openDirectory() throws IOException;

    /** Makes the next {@link #openDirectory} consider every place where the pack may be. */
    default void lookEverywhereNext() {}

    /** Throws unless the pack in this directory may be used. */
    @MayRestart
    void admit(PosixSource directory) throws IOException;

    /** Where the mount's root lies in a pack. */
    @MayRestart
    SourcePath locateRoot(PackIndex index) throws IOException;

    /** Warns if a pack was made neither from the mount's source nor from one of its ancestors. */
    @MayRestart
    void checkOrigin(PackIndex index, Placement placement, Warnings warnings) throws IOException;

    PackReader.Use readerUse();

    /** Returns if the source can answer after this failure of the pack, and otherwise throws the failure. */
    void requireFallback(IOException failure) throws IOException;

    /** Whether the part of the pack that failed in this way should be left alone from now on. */
    boolean givesUpAfter(IOException failure);

    /** The words that a warning adds to say what the mount does instead of using the pack. */
    String fallbackNote();

    /** A pack that speeds up a source. Whatever the pack cannot answer, the source does. */
    record BesideSource(RootPackPlace place, PosixSource source) implements PackRole {
        @Override
        public String path() {
            return place.path();
        }

        @Override
        public boolean isExpected() {
            return place.isNamed();
        }

        @Override
        public boolean isAuthoritative() {
            return false;
        }

        @Override
        @MayRestart
        public PosixSource openDirectory() throws IOException {
            return PosixSource.open(place.choose(), source.metrics());
        }

        @Override
        public void lookEverywhereNext() {
            place.lookEverywhereNext();
        }

        @Override
        @MayRestart
        public void admit(PosixSource directory) throws IOException {
            int owner = place.sourceOwner();
            if (!place.isNamed()) {
                PackOwners.requireTrusted(directory, owner);
            }
        }

        @Override
        @MayRestart
        public SourcePath locateRoot(PackIndex index) throws IOException {
            SourcePath inner = PackSearch.locate(
                    index, source.location(), source.rootAsOpened().inode());
            return inner == null ? SourcePath.ROOT : inner;
        }

        @Override
        @MayRestart
        public void checkOrigin(PackIndex index, Placement placement, Warnings warnings) throws IOException {
            long packedRoot = index.self(PackEntry.ROOT_DIRECTORY).attributes().inode();
            // A pack that does not know its root's inode number has 0 there.
            if (placement.inner().isRoot()
                    && packedRoot != 0
                    && packedRoot != source.rootAsOpened().inode()) {
                warnings.warn(
                        "pack_foreign",
                        "the pack " + path()
                                + " was made from another directory, so it may serve nothing; run balefs pack "
                                + source.location());
            }
        }

        @Override
        public PackReader.Use readerUse() {
            return PackReader.Use.BESIDE_A_SOURCE;
        }

        @Override
        public void requireFallback(IOException failure) {}

        @Override
        public boolean givesUpAfter(IOException failure) {
            return failure instanceof PackFormatException;
        }

        @Override
        public String fallbackNote() {
            return ", reading the source instead";
        }
    }

    /**
     * A pack that is mounted without its source. A part that fails is tried again each time, since nothing else has it.
     *
     * @param root the pack's directory, which the user named as the thing to mount
     */
    record Standalone(PosixSource root) implements PackRole {
        @Override
        public String path() {
            return root.location();
        }

        @Override
        public boolean isExpected() {
            return true;
        }

        @Override
        public boolean isAuthoritative() {
            return true;
        }

        @Override
        @MayRestart
        public PosixSource openDirectory() throws IOException {
            root.followPath();
            // The pack may be covered by its own mount, so it is reached through the descriptor and not by its path.
            return PosixSource.open(path(), root.root().procPath(), root.metrics());
        }

        @Override
        public void admit(PosixSource directory) {}

        @Override
        public SourcePath locateRoot(PackIndex index) {
            return SourcePath.ROOT;
        }

        @Override
        public void checkOrigin(PackIndex index, Placement placement, Warnings warnings) {}

        @Override
        public PackReader.Use readerUse() {
            return PackReader.Use.STANDALONE;
        }

        @Override
        public void requireFallback(IOException failure) throws IOException {
            throw failure;
        }

        @Override
        public boolean givesUpAfter(IOException failure) {
            return false;
        }

        @Override
        public String fallbackNote() {
            return "";
        }
    }
}
