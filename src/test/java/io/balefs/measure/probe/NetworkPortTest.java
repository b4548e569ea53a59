package io.balefs.measure.probe;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.MountEntry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class NetworkPortTest {
    @TempDir
    Path sysfs;

    private void put(String file, String text) throws IOException {
        Files.createDirectories(sysfs.resolve(file).getParent());
        Files.writeString(sysfs.resolve(file), text + "\n");
    }

    private double bytes(String name) throws IOException {
        return NetworkPort.named(sysfs.toString(), name).get(0).bytes();
    }

    @Test
    void infinibandCountsInFoursAndWhatCannotBeReadIsMissing() throws IOException {
        put("class/net/eth0/statistics/rx_bytes", "10");
        put("class/net/eth0/statistics/tx_bytes", "5");
        put("class/infiniband/mlx5_0/ports/1/counters/port_rcv_data", "10");
        put("class/infiniband/mlx5_0/ports/1/counters/port_xmit_data", "5");
        put("class/infiniband/mlx5_0/ports/1/rate", "40 Gb/sec (4X QDR)");
        put("class/infiniband/mlx5_1/ports/1/counters/port_rcv_data", "N/A (no PMA)");

        assertThat(List.of(bytes("eth0"), bytes("mlx5_0"), bytes("mlx5_0:1"))).containsExactly(15.0, 60.0, 60.0);
        assertThat(NetworkPort.infiniband(sysfs.toString()))
                .extracting(NetworkPort::bytesPerSecond)
                .containsExactly(5e9, 0.0);
        assertThatThrownBy(() -> bytes("mlx5_1")).hasMessageContaining("port_rcv_data cannot be read");
        assertThatThrownBy(() -> bytes("eth1")).hasMessageContaining("no network interface");
    }

    @Test
    void efaCountsSingleBytesInItsOwnFiles() throws IOException {
        put("class/infiniband/rdmap16s27/ports/1/hw_counters/rx_bytes", "10");
        put("class/infiniband/rdmap16s27/ports/1/hw_counters/tx_bytes", "5");

        assertThat(bytes("rdmap16s27")).isEqualTo(15);
    }

    @Test
    void aPortThatCannotBeReadIsNamedAndTheOthersStillCount() throws IOException {
        put("class/infiniband/irdma0/ports/1/rate", "100 Gb/sec");
        put("class/infiniband/mlx5_0/ports/1/counters/port_rcv_data", "10");
        put("class/infiniband/mlx5_0/ports/1/counters/port_xmit_data", "0");
        List<NetworkPort> ports = NetworkPort.infiniband(sysfs.toString());
        PortTraffic traffic = new PortTraffic();

        assertThat(traffic.read(ports.subList(0, 1))).isEmpty();
        assertThat(traffic.read(ports)).hasValue(0);
        put("class/infiniband/mlx5_0/ports/1/counters/port_rcv_data", "35");
        assertThat(traffic.read(ports)).hasValue(100);
        assertThat(traffic.missing()).singleElement().asString().contains("irdma0:1");

        put("class/infiniband/irdma0/ports/1/counters/port_rcv_data", "999999");
        put("class/infiniband/irdma0/ports/1/counters/port_xmit_data", "0");
        assertThat(traffic.read(ports))
                .as("what a port carried before its first reading")
                .hasValue(100);
    }

    @Test
    void theStoragePortIsTheOneThatLeadsToTheServer() throws IOException {
        put("class/net/lo/device/infiniband/mlx5_3/node_type", "1: CA");
        put("class/infiniband/mlx5_3/ports/1/rate", "400 Gb/sec");
        Map<MountEntry, String> mounts = Map.of(
                new MountEntry("", "/", "/a", "nfs4", "server:/a", "rw,proto=tcp,clientaddr=192.0.2.1,addr=127.0.0.1"),
                        "lo",
                new MountEntry("", "/", "/b", "lustre", "127.0.0.1@o2ib:/fs", "rw"), "mlx5_3:1");
        for (Map.Entry<MountEntry, String> mount : mounts.entrySet()) {
            assertThat(NetworkPort.serving(sysfs.toString(), mount.getKey()))
                    .extracting(NetworkPort::name)
                    .containsExactly(mount.getValue());
        }
    }
}
