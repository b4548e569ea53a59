package io.balefs.vfs.api;

import io.balefs.sys.Name;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Receives the entries of one readdir reply, on the thread that asked for them. */
public interface DirectorySink {
    /** Whether there is room for one more entry with this name. */
    boolean fits(Name name);

    /**
     * Adds an entry that fits.
     *
     * @param cookie where to resume after this entry
     * @param type the type bits of a mode, or 0 if not known
     * @param entry null if the attributes are not at hand
     */
    void add(Name name, long cookie, int type, long inode, @Nullable Entry entry) throws IOException;
}
