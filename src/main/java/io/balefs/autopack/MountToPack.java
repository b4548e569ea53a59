package io.balefs.autopack;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackIndex;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Warnings;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** What automatic packing needs from a mount. Calls may come while the mount is closing, and after that. */
public interface MountToPack {
    /** The pack that serves the mount's root. */
    record PackInUse(String path, Manifest manifest, PackIndex index) {}

    /**
     * Where the source's pack is to be written.
     *
     * @param named whether the user has named the path, which may then hold the pack of another directory
     */
    record Target(String path, boolean named) {}

    PosixSource source();

    Warnings warnings();

    /** On how many nodes the mount's job runs. */
    int nodes();

    /** This asks no filesystem. */
    @Nullable
    PackInUse pack();

    /** Whether a pack was made from a directory above the source. */
    boolean isAncestors(PackInUse pack) throws IOException;

    /** Whether directories below the source are known to have packs of their own. */
    boolean hasPacksBelow();

    /** Whether the mount has noticed by itself that its pack does not match the files in use. */
    boolean hasNoticedStalePack();

    /** Chooses the place, and makes the directories above it. */
    Target prepareTarget() throws IOException;

    /** Is called when the source is found to need a pack. The mount then keeps using its cached files after the switch. */
    void expectNewPack();

    /** Is called after this mount's packer has published. */
    void notePublished(Target target);

    /** Looks for a newly published pack at once, and serves from it. */
    void takeUpNewPack() throws IOException;

    /** Copies one version of a small file from the node's cache to the start of a buffer, if the cache has that version. */
    boolean readCached(SourcePath path, Attributes version, NativeBuffer into);

    /** Offers the cache one version of a small file, which lies at the start of a buffer. */
    void offerToCache(SourcePath path, Attributes version, NativeBuffer bytes);
}
