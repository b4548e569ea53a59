package io.balefs.vfs.freshness;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.RemovalCause;
import io.balefs.source.SourceFile;
import io.balefs.util.Tuning;
import io.balefs.vfs.meta.Directory;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicIntegerArray;
import org.jspecify.annotations.Nullable;

/**
 * Lets one open on the source serve both a lookup and the read that follows it. Without balefs, reading a file costs
 * one open, which brings the attributes along. A mount gets a lookup first, and a {@code stat} for that lookup would
 * double the requests on Lustre and NFS.
 *
 * <p>A caller that only wants the attributes is served more cheaply by the {@code stat}, and the kernel does not say
 * which kind of caller is asking. So this class keeps a score for each depth of the tree, and expects an open where
 * more than two in three of the recent lookups on the source were followed by an open. Any thread may call.
 */
public final class EarlyOpens implements AutoCloseable {
    private static final int SCORED_DEPTHS = 16;
    private static final int POINTS_FOR_AN_OPEN = 3;
    private static final int POINTS_FOR_A_LOOKUP = -2;
    private static final int POINTS_TO_EXPECT_OPENS = 8;

    /** High enough that many readers, whose lookups all come before their opens, do not empty the score. */
    private static final int MAX_POINTS = 256;

    private final AtomicIntegerArray scores = new AtomicIntegerArray(SCORED_DEPTHS);

    /** The files that lookups have opened, by cache id. A file that no read takes is closed soon. */
    private final Cache<Long, SourceFile> waiting = Caffeine.newBuilder()
            .maximumSize(Tuning.CURRENT.earlyOpens())
            .expireAfterWrite(Duration.ofSeconds(2))
            .executor(Runnable::run)
            .<Long, SourceFile>removalListener((cacheId, file, cause) -> {
                if (cause != RemovalCause.EXPLICIT) {
                    requireNonNull(file).close();
                }
            })
            .build();

    private volatile boolean closed;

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
        return Math.min(SCORED_DEPTHS - 1, directory.depth());
    }

    /** Takes over a file that a lookup has opened. */
    void keep(long cacheId, SourceFile file) {
        waiting.put(cacheId, file);
        if (closed) {
            closeWaiting(); // a lookup has outlasted the mount
        }
    }

    /** The file that a lookup opened for this node, which the caller must close; null if there is none. */
    public @Nullable SourceFile take(long cacheId) {
        return waiting.asMap().remove(cacheId);
    }

    public void closeIdle() {
        waiting.cleanUp();
    }

    /** Closes the files that are waiting. More can be kept afterwards. */
    public void closeWaiting() {
        for (long cacheId : waiting.asMap().keySet()) {
            SourceFile file = take(cacheId);
            if (file != null) {
                file.close();
            }
        }
    }

    @Override
    public void close() {
        closed = true;
        closeWaiting();
    }
}
