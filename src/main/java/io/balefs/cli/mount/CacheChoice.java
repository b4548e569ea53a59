package io.balefs.cli.mount;

import io.balefs.mount.MountOption;
import io.balefs.mount.NodeCache;
import java.io.IOException;
import java.util.List;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;

/** The options with which {@code balefs cache} finds the cache directory, in the same way as a mount does. */
final class CacheChoice {
    @Mixin
    CommandSpec mountFlags = MountFlags.create(List.of(MountOption.CACHE_DIR));

    @Mixin
    MountConfigFile configuration;

    NodeCache open(CommandSpec command) throws IOException {
        List<String> texts = configuration.read(command).getOrDefault(MountOption.CACHE_DIR.name(), List.of());
        return NodeCache.open(MountOption.CACHE_DIR.parse(texts));
    }
}
