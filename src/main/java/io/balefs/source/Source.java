package io.balefs.source;

import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.StatFs;
import io.balefs.util.MayRestart;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * The authority on what a mount shows. A mount asks its source whenever its caches have no answer that is fresh enough.
 * {@link PosixSource} answers from a directory tree. A pack that is mounted without its originals has a second
 * implementation, which answers from the pack's index.
 *
 * <p>Any thread may call. A call that has to wait throws {@code WouldBlockException} unless the thread's blocking
 * policy is {@code UNBOUNDED}.
 */
public interface Source {

    /**
     * What exists at a path.
     *
     * @param linkTarget {@link Name#EMPTY} unless this is a symlink
     * @param settlesAtEpochMillis the time from which any further change must show in the timestamps. Until then, a
     *     second change could fall into the same tick of the server's clock and leave the attributes as they are
     */
    record Description(Attributes attributes, Name linkTarget, long settlesAtEpochMillis) {
        /** Describes a file or directory on a real filesystem that is not a symlink. */
        public static Description of(Attributes attributes) {
            return new Description(attributes, Name.EMPTY, attributes.settlesAtEpochMillis());
        }
    }

    /**
     * A file's access ACL.
     *
     * @param posix the POSIX ACL in the kernel's form, or no bytes if the file has none
     * @param opaque whether the file has an ACL that only the server can enforce, as on NFSv4
     * @param cacheable whether the answer holds for as long as the file's ctime stays the same
     */
    @SuppressWarnings("ArrayRecordComponent") // the record is only passed on, never compared
    record AccessAcl(byte[] posix, boolean opaque, boolean cacheable) {}

    /** The real path of the root directory, for messages. */
    String location();

    /** Whether files can change at any time. Otherwise the source changes only when a new pack is published. */
    boolean changesInPlace();

    /**
     * What is at a path, or null if nothing is.
     *
     * @param sync whether the answer must come from the server and not from the client's attribute cache
     */
    @MayRestart
    @Nullable
    Description describe(SourcePath path, boolean sync) throws IOException;

    /**
     * As {@link #describe} with {@code sync}, but the answer may come from a request that the client had already sent
     * when the call began. That can save a request.
     */
    @MayRestart
    default @Nullable Description describeCurrent(SourcePath path) throws IOException {
        return describe(path, true);
    }

    /** Lists a directory. After ESTALE the listing starts over, so the visitor can see a name twice. */
    @MayRestart
    void list(SourcePath path, Fd.EntryVisitor visitor) throws IOException;

    /** Opens a file whose data the caller will cache. */
    @MayRestart
    SourceFile openUncached(SourcePath path) throws IOException;

    /** As {@link #openUncached}, for a lookup. Returns null if the lookup should use {@link #describe} instead. */
    @MayRestart
    @Nullable
    SourceFile openForLookup(SourcePath path) throws IOException;

    /** The access ACL of one version of a file or directory. Throws ESTALE if the path has another version. */
    @MayRestart
    AccessAcl accessAcl(SourcePath path, Attributes version) throws IOException;

    /** Throws unless this process has the access, given as the bits of {@code access(2)}. */
    @MayRestart
    void access(SourcePath path, int mask) throws IOException;

    /** When the file at a path was created, or 0 if the source does not record that. */
    @MayRestart
    long birthNanos(SourcePath path) throws IOException;

    /** Whether a file keeps its inode number for as long as the file exists. */
    @MayRestart
    boolean hasStableInodes() throws IOException;

    /** Makes sure that the next question about a name in this directory is not answered from a client's cache. */
    @MayRestart
    void expireCachedNames(SourcePath directory) throws IOException;

    /** Checks that {@link #location} still leads to the root that is in use, and switches to the new root if not. */
    @MayRestart
    void followPath() throws IOException;

    @MayRestart
    StatFs statFs() throws IOException;
}
