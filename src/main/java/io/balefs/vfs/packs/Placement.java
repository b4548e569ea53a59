package io.balefs.vfs.packs;

import io.balefs.source.SourcePath;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/**
 * How a pack's tree lies in a mount's tree. Both paths are the root for the pack of the mount's own source, and at least
 * one of them always is.
 *
 * @param top the directory of the mount that the pack serves; below the root for a nested pack
 * @param inner where that directory lies in the pack; below the pack's root for the pack of an ancestor of the source
 */
public record Placement(SourcePath top, SourcePath inner) {
    /** The path in the mount of a path in the pack, or null if the mount does not show that part of the pack. */
    @Nullable
    SourcePath inMount(SourcePath inPack) {
        if (top.isRoot() && inner.isRoot()) {
            return inPack;
        }
        Deque<Name> names = inPack.names();
        for (Name name : inner.names()) {
            if (!name.equals(names.poll())) {
                return null;
            }
        }
        SourcePath path = top;
        for (Name name : names) {
            path = path.child(name);
        }
        return path;
    }

    /** The path of the directory that the pack was made from, given the path of the mount's source. */
    public String packedDirectory(String sourcePath) {
        String path = top.isRoot() ? sourcePath : LocalPaths.join(sourcePath, top.toString());
        for (int levels = inner.names().size(); levels > 0; levels--) {
            path = LocalPaths.parent(path);
        }
        return path;
    }
}
