package io.balefs.cluster;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.cluster.group.GroupMember;
import io.balefs.cluster.wire.Deadlines;
import io.balefs.cluster.wire.PeerClient;
import io.balefs.cluster.wire.TestKeys;
import io.balefs.sys.MountEntry;
import io.balefs.util.Clock;
import java.io.IOException;
import java.net.InetAddress;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Who owns a chunk as nodes come and go, and who sends it when many want it. */
final class PlacementTest {
    private static final int KEYS = 100_000;
    private static final byte[] NAME = "shard".getBytes(US_ASCII);

    private final AtomicLong nanos = new AtomicLong(1);
    private final Clock clock = new Clock() {
        @Override
        public long nanos() {
            return nanos.get();
        }

        @Override
        public long epochMillis() {
            return 0;
        }
    };

    private static GroupMember member(long node) {
        return new GroupMember(UUID.randomUUID(), node, InetAddress.getLoopbackAddress(), 1, 2);
    }

    private static List<Long> ownersOfKeys(IntFunction<Long> owner) {
        return IntStream.range(0, KEYS)
                .mapToObj(index -> owner.apply(Ring.keyOf(NAME, index)))
                .toList();
    }

    @Test
    void chunksAreSpreadEvenlyAndALostNodeMovesOnlyItsOwn() {
        List<Long> nodes = new Random(1).longs(64).boxed().toList();
        List<Long> before = ownersOfKeys(new Ring(nodes)::nodeOf);
        assertThat(before.stream()
                        .collect(Collectors.groupingBy(node -> node, Collectors.counting()))
                        .values())
                .hasSize(64)
                .allMatch(count -> count < 1.2 * KEYS / 64);
        List<Long> after = ownersOfKeys(new Ring(nodes.subList(1, 64))::nodeOf);
        assertThat(IntStream.range(0, KEYS)
                        .filter(i -> !before.get(i).equals(after.get(i)))
                        .mapToObj(before::get))
                .containsOnly(nodes.get(0));
    }

    /** Members of different releases have to agree, and a later job has to find its chunks where an earlier job left them. */
    @Test
    void placementNeverChanges() {
        assertThat(ownersOfKeys(new Ring(List.of(3L, 1L, 2L))::nodeOf).subList(0, 12))
                .containsExactly(2L, 1L, 1L, 3L, 1L, 1L, 2L, 1L, 1L, 3L, 3L, 1L);
    }

    @Test
    void aLostNodeKeepsItsChunksForAMomentAndALeavingNodeDoesNot() {
        try (Deadlines deadlines = Deadlines.start()) {
            GroupNodes nodes = new GroupNodes(
                    1,
                    member -> new PeerClient(member.requestAddress(), TestKeys.CLUSTER, deadlines, cause -> {}),
                    clock);
            List<GroupMember> view = List.of(member(1), member(2), member(3));
            nodes.setMembers(view);
            nodes.noteLeaving(view.get(2));
            nodes.setMembers(view.subList(0, 1));
            assertThat(ownersOfKeys(nodes.owners()::ownerOf)).containsOnly(1L, 2L);
            assertThat(nodes.owners().healthyClient(2)).isNull();
            nanos.addAndGet(TimeUnit.SECONDS.toNanos(6));
            nodes.forgetLost();
            assertThat(ownersOfKeys(nodes.owners()::ownerOf)).containsOnly(1L);
        }
    }

    @Test
    void membersThatHaveMadeDifferentNumbersOfRotationsStillTakeDifferentSlices() {
        List<GroupMember> view = List.of(member(1), member(2), member(3));
        List<Sweepers> all = view.stream().map(member -> new Sweepers(1, clock)).toList();
        for (int i = 0; i < 3; i++) {
            all.get(i).setMembers(view.get(i), view);
        }
        Set<Integer> slicesOfLast = new HashSet<>();
        for (long turn = 0; turn < 3; turn++) {
            long[] rotations = {7 + turn, 2, 0};
            for (int i = 0; i < 3; i++) {
                all.get(i).noteOwnSweep(rotations[i]);
                for (int other = 0; other < 3; other++) {
                    all.get(i).noteSweepOf(view.get(other), rotations[other]);
                }
            }
            assertThat(all).map(sweepers -> sweepers.share().slice()).containsExactlyInAnyOrder(0, 1, 2);
            slicesOfLast.add(all.get(2).share().slice());
        }
        assertThat(slicesOfLast).hasSize(3);
    }

    @Test
    void noNodeSendsAWantedChunkMoreThanAFewTimes() {
        Referrals referrals = new Referrals(clock);
        CacheKey chunk = new CacheKey(1, 2);
        Map<Long, Integer> sends = new HashMap<>();
        for (long node = 1; node < 64; node++) {
            long sender = referrals.waveOf(chunk).join(node).orElse(0);
            assertThat(sender)
                    .as("a node waits only for one that asked before it")
                    .isLessThan(node);
            sends.merge(sender, 1, Integer::sum);
        }
        assertThat(sends.values()).allMatch(count -> count <= Referrals.FAN_OUT);
        assertThat(referrals.waveOf(chunk).join(63))
                .as("a node whose referral has failed")
                .isEmpty();
    }

    @ParameterizedTest
    @CsvSource({
        "/mnt/a/set, /mnt/a, /, nfs1:/export, export/set",
        "/data, /data, /, 10.0.0.2:/export/set, export/set",
        "/in/container, /in/container, /set, nfs1:/export, export/set",
        "/lustre/proj/set, /lustre, /, 10.0.0.1@o2ib:10.0.0.2@o2ib:/fs1, fs1/proj/set",
        "/mnt/a/.snapshot/1/set, /mnt/a, /, nfs1:/export, export/.snapshot/1/set",
        "/weka/set, /weka, /, backend1/default, default/set",
        "/gpfs/a, /gpfs/a, /, gpfs0, gpfs0"
    })
    void aSourceIsKnownByItsPathOnTheServer(
            String location, String mountPoint, String root, String source, String expected) {
        assertThat(SourceIdentity.pathOnServer(location, new MountEntry("0:1", root, mountPoint, "any", source, "rw")))
                .isEqualTo(expected);
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "nfs1:/export | rw,clientaddr=10.0.0.9,addr=10.0.0.2 | 10.0.0.2",
                "nfs1:/export | rw,proto=tcp6,addr=fd00::2 | fd00::2",
                "10.1.0.1@o2ib:10.1.0.2@o2ib:/fs1 | rw,flock | 10.1.0.1",
                "gpfs0 | rw | ''"
            })
    void theServerIsTakenFromTheMount(String source, String options, String expected) {
        assertThat(NodeAddress.serverOf(new MountEntry("0:1", "/", "/mnt", "any", source, options))
                        .orElse(""))
                .isEqualTo(expected);
    }

    @Test
    void anAddressIsNamedByItselfOrByItsInterface() throws IOException {
        assertThat(NodeAddress.named("lo").getHostAddress()).isEqualTo("127.0.0.1");
        assertThat(NodeAddress.named("127.0.0.7").getHostAddress()).isEqualTo("127.0.0.7");
        for (String foreign : List.of("0.0.0.0", "192.0.2.77", "224.0.0.1")) {
            assertThatThrownBy(() -> NodeAddress.named(foreign))
                    .hasMessageContaining("neither an address nor an interface of this node");
        }
    }
}
