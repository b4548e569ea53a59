package io.balefs.job;

import io.balefs.mount.LinkedDirectories;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.mount.PathArguments;
import io.balefs.sys.LocalPaths;
import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The directories that a job gets mounts of. Each mount covers its source's own path. This class is immutable. */
public final class JobSources {
    /** Each mount has threads and buffers of its own. */
    public static final int MAX_MOUNTS = 32;

    private final List<Source> named;

    /** {@code argument} is the path as the user gave it, for messages, and {@code path} is the real path. */
    private record Source(String argument, String path, boolean writable) {}

    private JobSources(List<Source> named) {
        this.named = named;
    }

    /** Takes the SOURCE arguments and the values of {@code --writable-source}. There must be at least one. */
    public static JobSources of(List<String> sources, List<String> writableSources) throws UserError {
        List<Source> named = new ArrayList<>();
        for (String argument : sources) {
            named.add(new Source(argument, PathArguments.resolve("source", argument), false));
        }
        for (String argument : writableSources) {
            named.add(new Source(argument, PathArguments.resolve("source", argument), true));
        }
        if (named.size() > MAX_MOUNTS) {
            throw new UserError("a job can have " + MAX_MOUNTS + " sources, and " + named.size()
                    + " were given; name a directory that holds several of them");
        }
        return new JobSources(named);
    }

    /** The real paths, in the order in which the job's variables number them. A path may occur twice. */
    public List<String> paths() {
        return named.stream().map(Source::path).toList();
    }

    /** A spec with the job's options and its first source, from which {@link #specs} makes each mount's own. */
    public MountSpec commonSpec(Map<String, List<String>> options, int nodes) {
        return new MountSpec(named.get(0).argument, named.get(0).path, options, nodes);
    }

    /**
     * One spec for each distinct directory. A directory comes after those that hold it, because a later mount would hide
     * the mounts below it.
     *
     * @param linked the real paths of further directories, which the job reaches through symlinks
     */
    public List<MountSpec> specs(MountSpec common, List<String> linked) {
        Map<String, Source> distinct = new LinkedHashMap<>();
        named.forEach(source -> distinct.merge(source.path, source, (one, other) -> one.writable ? one : other));
        linked.forEach(path -> distinct.putIfAbsent(path, new Source(path, path, false)));
        return distinct.values().stream()
                .sorted(Comparator.comparingLong(source -> distinct.keySet().stream()
                        .filter(outer -> LocalPaths.isWithin(source.path, outer))
                        .count()))
                .map(source -> specOf(source, common))
                .toList();
    }

    private MountSpec specOf(Source source, MountSpec common) {
        MountSpec spec = common.withPaths(source.argument, source.path);
        if (!source.path.equals(named.get(0).path)) {
            spec = spec.with(MountOption.PACKS); // that option names one pack, which is the first source's
        }
        if (source.writable) {
            return spec.asWritableSource();
        }
        return named.contains(source) ? spec : LinkedDirectories.withSafeAutoPack(spec, paths());
    }
}
