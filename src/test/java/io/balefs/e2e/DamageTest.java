package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.pack.PackFixture;
import io.balefs.util.Clock;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** When a pack or a cache is damaged, readers still get the source's bytes, and the status shows a warning. */
final class DamageTest {
    /** Defines {@code corrupt FILE...}, which overwrites 64 bytes in every 32 KiB of each file. */
    private static final String DEFINE_CORRUPT = """
            corrupt() { python3 -c 'import os, sys
            for path in sys.argv[1:]:
                with open(path, "r+b") as file:
                    for at in range(min(2000, os.path.getsize(path) // 2), os.path.getsize(path), 32768):
                        os.pwrite(file.fileno(), b"\\xa5" * 64, at)' "$@"; }
            """;

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.buildOnce("src", () -> {
            rig.images("src", 1200, 8000);
            return rig.ok("head -c 7M /dev/urandom >src/large");
        });
    }

    private void pack() throws IOException {
        PackFixture.pack(rig.path("src"), 3 << 20, Clock.SYSTEM);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "corrupt *.tar",
                "rm *-000001.tar",
                "truncate -s 100000 *-000001.tar",
                "cp *-000000.tar *-000001.tar",
                "for shard in *-000001.tar; do rm $shard; mkfifo $shard; done",
                "corrupt index-*",
                "truncate -s 5000 index-*",
                "rm index-*",
                "rm manifest.json",
                "truncate -s 90 manifest.json",
                "sed -i 's/\"format\" : 1/\"format\" : 2/' manifest.json",
                "sed -i 's|\"shard-|\"../shard-|' manifest.json"
            })
    void aDamagedPackGivesTheSourcesBytes(String damage) throws IOException {
        pack();
        rig.ok(DEFINE_CORRUPT + "cd src.balefs; " + damage);

        rig.ok("balefs mount src mnt; diff -r src mnt");

        assertThat(rig.warnings()).containsExactly("pack_damaged");
    }

    @Test
    void aPackThatIsReplacedUnderAMountGivesTheSourcesBytes() throws IOException {
        pack();
        List<String> oldFiles =
                rig.ok("ls src.balefs/shard-* src.balefs/index-*").lines().toList();
        rig.ok("balefs mount src mnt --cache-size 0; ls -lR mnt");
        assertThat(rig.figure("/pack/shards")).isGreaterThan(1);

        rig.ok("balefs-in-process pack src --full --shard-size 1G --prune --grace 0");

        assertThat(oldFiles).allSatisfy(file -> assertThat(rig.path(file)).doesNotExist());
        rig.ok("diff -r src mnt; balefs-in-process refresh mnt; diff -r src mnt");
        assertThat(rig.figure("/pack/shards")).isEqualTo(1);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            corrupt index-v1/*/db-*/*.sst       | index_damaged
            echo x >$(echo index-v1/*/db-*)/CURRENT | index_damaged
            rm index-v1/*/db-*/*.sst             | index_damaged
            corrupt data-v1/*.seg               | cache_damaged
            truncate -s 1M data-v1/*.seg         |
            rm data-v1/*.seg                     |
            corrupt data-v1/{catalog,lock}      |
            """)
    void aDamagedCacheIsRebuilt(String damage, String warning) throws IOException {
        pack();
        rig.ok("cp -r src/class000 src/unpacked");
        rig.settle();
        rig.ok("balefs mount src mnt; diff -r src mnt; balefs-in-process unmount mnt");
        rig.ok(DEFINE_CORRUPT + "cd cache/balefs; " + damage);

        rig.ok("balefs mount src mnt; diff -r src mnt");

        assertThat(rig.warnings()).isEqualTo(warning == null ? List.of() : List.of(warning));
        rig.ok("balefs-in-process unmount mnt; balefs mount src mnt; diff -r src mnt");
        assertThat(rig.warnings()).isEmpty();
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "--no-packs"})
    void aKilledDaemonLeavesAUsableCache(String options) throws IOException {
        pack();
        rig.ok("balefs mount src mnt " + options);
        rig.ok("cat mnt/large mnt/*/* >/dev/null & sleep 0.2; kill -9 " + rig.processes() + "; wait");
        rig.eventually("! stat -f mnt");

        rig.ok("balefs mount src mnt " + options + "; diff -r src mnt");

        assertThat(rig.warnings()).isEmpty();
    }

    @ParameterizedTest
    @ValueSource(strings = {"size=4m", "size=4k", "ro"})
    void aFullOrFailingCacheDiskGivesOneWarning(String disk) throws IOException {
        Rig.requireRoot();
        rig.ok("mkdir cache; mount -t tmpfs -o " + disk + " tmpfs cache");

        rig.ok("balefs mount src mnt --cache-dir cache --cache-size 1G; diff -r src mnt");

        assertThat(rig.warnings()).containsExactly("cache_disk");
    }

    @Test
    void aMidSizeFileIsReadInPiecesAndDamageToAPieceIsNoticed() throws IOException {
        rig.ok("mkdir volumes; head -c 3000000 /dev/urandom >volumes/one");
        rig.settle();
        rig.ok("balefs-in-process pack volumes; balefs mount volumes mnt --cache-size 0");

        rig.ok("cmp -i 2900000 mnt/one volumes/one");
        assertThat(rig.figure("/source_load/bytes_read")).isLessThan(700_000);
        assertThat(rig.warnings()).isEmpty();

        rig.ok("echo damage | dd of=$(echo volumes.balefs/*.tar) bs=1 seek=1500000 conv=notrunc status=none");
        rig.ok("cmp -i 1400000 mnt/one volumes/one");
        assertThat(rig.warnings()).contains("pack_damaged");
    }
}
