package io.balefs.source;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.Name;
import java.io.ByteArrayOutputStream;
import java.util.ArrayDeque;
import java.util.Arrays;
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

    /** Comparing and hashing a path recurse once for each name. */
    private static final int MAX_PARSED_DEPTH = 256;

    /** Parses a relative path with slashes. */
    public static SourcePath of(String text) {
        SourcePath path = ROOT;
        for (String part : ByteStrings.split(text, '/')) {
            path = path.child(Name.of(part));
        }
        return path;
    }

    /**
     * The opposite of {@link #bytes}, for a path from another node. Returns null if a name is not valid, as ".." is not, or if
     * there are more than {@link #MAX_PARSED_DEPTH} names.
     */
    public static @Nullable SourcePath parse(byte[] bytes) {
        SourcePath path = ROOT;
        for (int start = 0, end = 0, depth = 0; bytes.length > 0 && end <= bytes.length; end++) {
            if (end == bytes.length || bytes[end] == '/') {
                Name name = new Name(Arrays.copyOfRange(bytes, start, end));
                if (!name.isValid() || ++depth > MAX_PARSED_DEPTH) {
                    return null;
                }
                path = path.child(name);
                start = end + 1;
            }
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
