package io.balefs.measure.bench;

import io.balefs.sys.Name;
import java.io.IOException;
import java.util.List;

/** Empties a node's caches before a cold trial. */
interface ColdStart {
    /** Drops the cached contents of these files below a directory. */
    void dropPages(String root, List<Name> files) throws IOException;

    /** Drops the cached names and attributes of the filesystems that hold these paths, as far as that is allowed. */
    void dropNames(List<String> paths) throws IOException;
}
