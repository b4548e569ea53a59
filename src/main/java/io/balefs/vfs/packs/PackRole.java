package io.balefs.vfs.packs;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackReader;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Host;
import io.balefs.util.MayRestart;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.List;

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

    /** Throws unless the pack in this directory may be used, and returns the check to make once the pack is open. */
    @MayRestart
    OriginCheck admit(PosixSource directory) throws IOException;

    PackReader.Use readerUse();

    /** Returns if the source can answer after this failure of the pack, and otherwise throws the failure. */
    void requireFallback(IOException failure) throws IOException;

    /** Whether the part of the pack that failed in this way should be left alone from now on. */
    boolean givesUpAfter(IOException failure);

    /** The words that a warning adds to say what the mount does instead of using the pack. */
    String fallbackNote();

    /** Warns if a pack was not made from the mount's source. */
    interface OriginCheck {
        void compare(Attributes packedRoot, Warnings warnings);
    }

    /**
     * Throws unless a pack belongs to the source's owner, this user or root. Anyone who can write beside the source
     * could otherwise choose what the source's readers see.
     */
    @MayRestart
    static void requireTrusted(PosixSource pack, int sourceOwner) throws IOException {
        for (SourcePath file : List.of(SourcePath.ROOT, SourcePath.ROOT.child(Manifest.FILE))) {
            int owner = pack.stat(file, false).uid();
            if (owner != 0 && owner != Host.uid() && owner != sourceOwner) {
                throw new PackFormatException(
                        "it belongs to neither the source's owner, you nor root. To trust it, name it with --packs");
            }
        }
    }

    /**
     * A pack that speeds up a source. Whatever the pack cannot answer, the source does.
     *
     * @param named whether the user chose the path, and so trusts whoever owns the pack
     */
    record BesideSource(String path, boolean named, PosixSource source) implements PackRole {
        @Override
        public boolean isExpected() {
            return named;
        }

        @Override
        public boolean isAuthoritative() {
            return false;
        }

        @Override
        @MayRestart
        public PosixSource openDirectory() throws IOException {
            return PosixSource.open(path, source.metrics());
        }

        @Override
        @MayRestart
        public OriginCheck admit(PosixSource directory) throws IOException {
            Attributes root = source.stat(SourcePath.ROOT, false);
            if (!named) {
                requireTrusted(directory, root.uid());
            }
            return (packedRoot, warnings) -> {
                // A pack that does not know its root's inode number has 0 there.
                if (packedRoot.inode() != 0 && packedRoot.inode() != root.inode()) {
                    warnings.warn(
                            "pack_foreign",
                            "the pack " + path
                                    + " was made from another directory, so it may serve nothing; run balefs pack "
                                    + source.location());
                }
            };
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
        public OriginCheck admit(PosixSource directory) {
            return (packedRoot, warnings) -> {};
        }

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
