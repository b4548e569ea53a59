package io.balefs.pack;

import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Host;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.List;

/**
 * Whom a pack may belong to if the user has not named it: its source's owner, this user or root. Anyone who can write
 * beside the source, or in the pack store, could otherwise choose what the source's readers see.
 */
public final class PackOwners {
    private PackOwners() {}

    public static boolean isTrusted(int owner, int sourceOwner) {
        return owner == 0 || owner == Host.uid() || owner == sourceOwner;
    }

    /** Throws unless a pack's directory and its manifest both have a trusted owner. */
    @MayRestart
    public static void requireTrusted(PosixSource pack, int sourceOwner) throws IOException {
        for (SourcePath file : List.of(SourcePath.ROOT, SourcePath.ROOT.child(Manifest.FILE))) {
            requireTrusted(pack.stat(file, false).uid(), sourceOwner);
        }
    }

    public static void requireTrusted(int owner, int sourceOwner) throws PackFormatException {
        if (!isTrusted(owner, sourceOwner)) {
            throw new PackFormatException(
                    "it belongs to neither the source's owner, you nor root. To trust it, name it with --packs");
        }
    }
}
