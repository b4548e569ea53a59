package io.balefs.vfs.meta;

import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import org.jspecify.annotations.Nullable;

/** A name in a directory. Two locations are equal if their directories have the same cache id and their names match. */
public record Location(Directory directory, Name name) {
    public SourcePath path() {
        return directory.path().child(name);
    }

    @Override
    public boolean equals(@Nullable Object other) {
        return other instanceof Location location
                && directory.cacheId() == location.directory.cacheId()
                && name.equals(location.name);
    }

    @Override
    public int hashCode() {
        return Long.hashCode(directory.cacheId()) * 31 + name.hashCode();
    }
}
