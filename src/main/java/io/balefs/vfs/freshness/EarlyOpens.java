package io.balefs.vfs.freshness;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.RemovalCause;
import io.balefs.source.SourceFile;
import io.balefs.sys.Host;
import io.balefs.vfs.meta.Directory;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicIntegerArray;
import org.jspecify.annotations.Nullable;

/**
 * Lets one open on the source serve both a lookup and the read that follows it. On the raw path, reading a file costs one
 * open, which brings the attributes along. A mount gets a lookup first, and a {@code stat} for that lookup would double
 * the requests on Lustre and NFS.
 *
 * <p>A caller that only wants the attributes is served more cheaply by the {@code stat}, and the kernel does not say which
 * kind of caller is asking. So this class keeps a score for each depth of the tree, and expects an open where more than
 * two in three of the recent lookups on the source were followed by one.
 */
public final class EarlyOpens implements AutoCloseable {
    private static final int DEPTHS = 16;
    private static final int POINTS_FOR_AN_OPEN = 3;
    private static final int POINTS_FOR_A_LOOKUP = -2;
    private static final int POINTS_TO_EXPECT_OPENS = 8;

    /** High enough that many readers, whose lookups all come before their opens, do not empty the score. */
    private static final int MAX_POINTS = 256;

    private final AtomicIntegerArray scores = new AtomicIntegerArray(DEPTHS);

    /** The files that lookups have opened, by node id. A file that no read takes is closed soon. */
    private final Cache<Long, SourceFile> waiting = Caffeine.newBuilder()
            .maximumSize(Host.descriptorShare() / 2)
            .expireAfterWrite(Duration.ofSeconds(2))
            .executor(Runnable::run)
            .<Long, SourceFile>removalListener((id, file, cause) -> {
                if (cause != RemovalCause.EXPLICIT) {
                    requireNonNull(file).close();
                }
            })
            .build();

    boolean expectsOpensIn(Directory directory) {
        return scores.get(indexOf(directory)) >= POINTS_TO_EXPECT_OPENS;
    }

    void noteLookup(Directory directory) {
        add(directory, POINTS_FOR_A_LOOKUP);
    }

    public void noteOpen(Directory directory) {
        add(directory, POINTS_FOR_AN_OPEN);
    }

    private void add(Directory directory, int points) {
        scores.updateAndGet(indexOf(directory), score -> Math.max(0, Math.min(MAX_POINTS, score + points)));
    }

    private static int indexOf(Directory directory) {
        return Math.min(DEPTHS - 1, directory.depth);
    }

    /** Takes over a file that a lookup has opened. */
    void keep(long id, SourceFile file) {
        waiting.put(id, file);
    }

    /** The file that a lookup opened for this node, which the caller must close; null if there is none. */
    public @Nullable SourceFile take(long id) {
        return waiting.asMap().remove(id);
    }

    public void closeIdle() {
        waiting.cleanUp();
    }

    /** Closes the files that are waiting. More can be kept afterwards. */
    @Override
    public void close() {
        for (long id : waiting.asMap().keySet()) {
            SourceFile file = take(id);
            if (file != null) {
                file.close();
            }
        }
    }
}
