package io.balefs.measure.bench;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.Cleanup;
import io.balefs.util.Json;
import io.balefs.util.TaskRank;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Lets the tasks of one launch wait for each other and share results, through files in a directory that they all see.
 *
 * <p>In each round every rank posts a file, and rank 0 answers with one that holds them all. Files are found by listing,
 * since a network client would remember a failed lookup. An answer counts only if it holds the rank's own random token,
 * so files that an earlier launch left behind are ignored.
 */
final class RankExchange implements AutoCloseable {
    private static final String FAILED = "failed";
    private static final long ARRIVAL_TIMEOUT_MILLIS = TimeUnit.MINUTES.toMillis(5);
    private static final long ROUND_TIMEOUT_MILLIS = TimeUnit.HOURS.toMillis(1);
    private static final long POLL_MILLIS = 40;

    /** Time for every rank to see an answer, so that all go on at the same moment. */
    private static final long HEAD_START_MILLIS = 250;

    private final TaskRank task;
    private final String directory;
    private final String token = UUID.randomUUID().toString();

    private final Cleanup failureNotice = new Cleanup(this::reportFailure);
    private List<String> hosts = List.of();

    private int round;
    private long lastRoundMillis = System.currentTimeMillis();

    private record Post(String token, JsonNode value) {}

    private record Answer(long goAtMillis, List<Post> posts) {}

    private RankExchange(TaskRank task, String directory) {
        this.task = task;
        this.directory = directory;
    }

    /** Returns when every rank has joined. */
    static RankExchange join(TaskRank task, String sharedDirectory) throws IOException {
        RankExchange ranks = new RankExchange(task, LocalPaths.join(sharedDirectory, ".ranks-" + task.job()));
        if (ranks.size() > 1 && ranks.isFirst()) {
            Fd.CWD.remove(Name.of(ranks.directory));
            LocalPaths.createDirectories(ranks.directory, 0700);
        }
        ranks.hosts = ranks.gather(Host.name(), String.class);
        return ranks;
    }

    public int rank() {
        return task.rank();
    }

    int size() {
        return task.size();
    }

    boolean isFirst() {
        return rank() == 0;
    }

    /** Returns this rank's index among the ranks on its node. */
    int localRank() {
        return Collections.frequency(hosts.subList(0, rank()), hosts.get(rank()));
    }

    /** Returns the lowest rank on this rank's node. */
    int firstOnNode() {
        return hosts.indexOf(hosts.get(rank()));
    }

    int nodes() {
        return Set.copyOf(hosts).size();
    }

    /** A private directory that all the ranks see. It exists only if there are several ranks. */
    String directory() {
        return directory;
    }

    /** Returns when every rank has called this method. */
    void barrier() throws IOException {
        gather(true, Boolean.class);
    }

    /** Sends this rank's value, and returns the values of all ranks in the order of their ranks. */
    <T> List<T> gather(T mine, Class<T> type) throws IOException {
        if (size() == 1) {
            return List.of(mine);
        }
        round++;
        Post post = new Post(token, Json.MAPPER.valueToTree(mine));
        Answer answer = await(names -> isFirst() ? collect(names, post) : answerTo(names, post));
        Threads.sleep(Math.min(HEAD_START_MILLIS, answer.goAtMillis - System.currentTimeMillis()));
        lastRoundMillis = System.currentTimeMillis();
        List<T> all = new ArrayList<>();
        for (Post theirs : answer.posts) {
            all.add(Json.MAPPER.treeToValue(theirs.value, type));
        }
        return all;
    }

    private interface Attempt<T> {
        @Nullable
        T make(Set<String> names) throws IOException;
    }

    /**
     * Polls the directory until {@code attempt} gives a result. The timeout is the time that this rank's own work took,
     * plus five minutes in the first round or an hour in a later one.
     */
    private <T> T await(Attempt<T> attempt) throws IOException {
        long deadline = 2 * System.currentTimeMillis()
                - lastRoundMillis
                + (round == 1 ? ARRIVAL_TIMEOUT_MILLIS : ROUND_TIMEOUT_MILLIS);
        while (System.currentTimeMillis() < deadline) {
            try (Fd shared = Fd.open(directory, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                Set<String> names = shared.names().stream().map(Name::toString).collect(Collectors.toSet());
                if (round > 1 && names.contains(FAILED)) {
                    failureNotice.cancel();
                    throw new UserError(FdStreams.readText(path(FAILED)) + " has failed or been stopped");
                }
                T result = attempt.make(names);
                if (result != null) {
                    return result;
                }
            } catch (ErrnoException e) {
                if (!e.isAbsent() && !e.is(Errno.ESTALE)) {
                    throw new UserError("cannot reach the other ranks through " + directory, e);
                }
            }
            Threads.sleep(POLL_MILLIS);
        }
        throw new UserError("gave up waiting for the other ranks; all " + size()
                + " need the same --output, on a shared filesystem");
    }

    private @Nullable Answer collect(Set<String> names, Post own) throws IOException {
        if (!haveAllPosted(names)) {
            return null;
        }
        List<Post> posts = new ArrayList<>(List.of(own));
        for (int other = 1; other < size(); other++) {
            posts.add(Json.MAPPER.readValue(FdStreams.readAll(path(round + "-" + other)), Post.class));
        }
        for (String name : names) {
            if (name.startsWith((round - 1) + "-")) {
                Fd.CWD.remove(Name.of(path(name)));
            }
        }
        Answer answer = new Answer(System.currentTimeMillis() + HEAD_START_MILLIS, posts);
        FdStreams.publish(path(round + "-all"), Json.MAPPER.writeValueAsBytes(answer));
        return answer;
    }

    private boolean haveAllPosted(Set<String> names) {
        return IntStream.range(1, size()).allMatch(other -> names.contains(round + "-" + other));
    }

    private @Nullable Answer answerTo(Set<String> names, Post own) throws IOException {
        if (!names.contains(round + "-" + rank())) {
            FdStreams.publish(path(round + "-" + rank()), Json.MAPPER.writeValueAsBytes(own));
        }
        if (!names.contains(round + "-all")) {
            return null;
        }
        Answer answer = Json.MAPPER.readValue(FdStreams.readAll(path(round + "-all")), Answer.class);
        return answer.posts.stream().anyMatch(post -> post.token.equals(token)) ? answer : null;
    }

    private String path(String name) {
        return LocalPaths.join(directory, name);
    }

    /** Ends the exchange after a successful run. Rank 0 waits for the others, and removes the directory. */
    void finish() throws IOException {
        round++;
        if (!isFirst()) {
            Fd.open(path(round + "-" + rank()), Fd.O_WRONLY | Fd.O_CREAT).close();
        } else if (size() > 1) {
            await(names -> haveAllPosted(names) ? true : null);
            Fd.CWD.remove(Name.of(directory));
        }
        failureNotice.cancel();
    }

    private void reportFailure() throws IOException {
        if (size() > 1) {
            FdStreams.publish(path(FAILED), ByteStrings.encode("rank " + rank()));
        }
    }

    /** Tells the other ranks to give up, unless {@link #finish} has been called. */
    @Override
    public void close() throws IOException {
        failureNotice.close();
    }
}
