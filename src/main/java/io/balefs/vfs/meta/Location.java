package io.balefs.vfs.meta;

import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import org.jspecify.annotations.Nullable;

/** A name in a directory. */
public record Location(Directory directory, Name name) {
    public SourcePath path() {
        return directory.path.child(name);
    }

    @Override
    public boolean equals(@Nullable Object other) {
        return other instanceof Location location
                && directory.id == location.directory.id
                && name.equals(location.name);
    }

    @Override
    public int hashCode() {
        return Long.hashCode(directory.id) * 31 + name.hashCode();
    }
}
