package io.balefs.source;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.Name;
import java.io.ByteArrayOutputStream;
import java.util.ArrayDeque;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/**
 * A path below a source's root, as a chain of names. Paths share their parents, so making a child copies nothing.
 *
 * @param parent null for the root
 * @param name {@link Name#EMPTY} for the root
 */
public record SourcePath(@Nullable SourcePath parent, Name name) {
    public static final SourcePath ROOT = new SourcePath(null, Name.EMPTY);

    /** Parses a relative path with slashes. */
    public static SourcePath of(String text) {
        SourcePath path = ROOT;
        for (String part : ByteStrings.split(text, '/')) {
            path = path.child(Name.of(part));
        }
        return path;
    }

    public SourcePath child(Name child) {
        return new SourcePath(this, child);
    }

    public boolean isRoot() {
        return parent == null;
    }

    /** The components, from the root down. */
    public Deque<Name> names() {
        Deque<Name> names = new ArrayDeque<>();
        for (SourcePath path = this; path.parent != null; path = path.parent) {
            names.addFirst(path.name);
        }
        return names;
    }

    /** The components joined by slashes; empty for the root. */
    public byte[] bytes() {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        for (Name part : names()) {
            if (out.size() > 0) {
                out.write('/');
            }
            out.writeBytes(part.bytes());
        }
        return out.toByteArray();
    }

    @Override
    public String toString() {
        return isRoot() ? "." : ByteStrings.decode(bytes());
    }
}
