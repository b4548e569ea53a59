package io.balefs.measure.probe;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * An Ethernet interface or an RDMA port, with its directory in sysfs. Linux lists every RDMA port as InfiniBand, also
 * those of RoCE and of AWS's Elastic Fabric Adapter (EFA). RDMA traffic shows only in the counters of that port.
 */
public record NetworkPort(String name, String directory, boolean infiniband) {
    private static final Pattern SERVER = Pattern.compile("(?:(?:^|,)addr=|^)(\\d{1,3}(?:\\.\\d{1,3}){3})");
    private static final int ANY_PORT = 2049;

    /** {@code name} is like eth0, mlx5_0 or mlx5_0:1. A device alone stands for all its ports. */
    public static List<NetworkPort> named(String sysfs, String name) throws IOException {
        if (Name.of(name).isValid() && LocalPaths.exists(sysfs + "/class/net/" + name)) {
            return List.of(new NetworkPort(name, sysfs + "/class/net/" + name, false));
        }
        List<NetworkPort> ports = infiniband(sysfs).stream()
                .filter(port -> port.name.equals(name) || port.name.startsWith(name + ":"))
                .toList();
        if (ports.isEmpty()) {
            throw new UserError("there is no network interface or InfiniBand port called '" + name
                    + "'; ip link and ibstat list them");
        }
        return ports;
    }

    public static List<NetworkPort> infiniband(String sysfs) throws IOException {
        List<NetworkPort> ports = new ArrayList<>();
        for (String device : names(sysfs + "/class/infiniband")) {
            String directory = sysfs + "/class/infiniband/" + device + "/ports";
            for (String port : names(directory)) {
                ports.add(new NetworkPort(device + ":" + port, directory + "/" + port, true));
            }
        }
        return ports;
    }

    /** The ports that lead to an NFS or Lustre mount's server; none if that cannot be told. */
    public static List<NetworkPort> serving(String sysfs, MountEntry mount) throws IOException {
        Matcher server = SERVER.matcher(mount.type().equals("lustre") ? mount.source() : mount.options());
        if (!server.find()) {
            return List.of();
        }
        NetworkInterface route;
        // Connecting a datagram socket picks the route, and sends nothing.
        try (DatagramSocket socket = new DatagramSocket()) {
            socket.connect(new InetSocketAddress(InetAddress.getByName(server.group(1)), ANY_PORT));
            route = NetworkInterface.getByInetAddress(socket.getLocalAddress());
        } catch (IOException e) {
            return List.of();
        }
        if (route == null) {
            return List.of();
        }
        if (!mount.options().contains("proto=rdma") && !mount.source().contains("@o2ib")) {
            return named(sysfs, route.getName());
        }
        List<String> devices = names(sysfs + "/class/net/" + route.getName() + "/device/infiniband");
        return devices.isEmpty() ? List.of() : named(sysfs, devices.get(0));
    }

    private static List<String> names(String path) throws IOException {
        try (Fd directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            return directory.names().stream().map(Name::toString).sorted().toList();
        } catch (ErrnoException e) {
            return List.of();
        }
    }

    /** Returns the bytes that the port has carried so far, with both directions added. */
    double bytes() throws UserError {
        if (!infiniband) {
            return number("statistics/rx_bytes") + number("statistics/tx_bytes");
        }
        // EFA lacks InfiniBand's standard counters, which are in units of four bytes. Its driver counts single bytes.
        return !LocalPaths.exists(directory + "/counters/port_rcv_data")
                        && LocalPaths.exists(directory + "/hw_counters/rx_bytes")
                ? number("hw_counters/rx_bytes") + number("hw_counters/tx_bytes")
                : 4 * (number("counters/port_rcv_data") + number("counters/port_xmit_data"));
    }

    /** Returns the link's speed in one direction, or 0 if it is not known. */
    public double bytesPerSecond() {
        try {
            return Math.max(0, infiniband ? number("rate") * 1e9 / 8 : number("speed") * 1e6 / 8);
        } catch (UserError e) {
            return 0;
        }
    }

    private double number(String file) throws UserError {
        try {
            return Double.parseDouble(
                    FdStreams.readText(directory + "/" + file).strip().replaceFirst(" .*", ""));
        } catch (IOException | NumberFormatException e) {
            throw new UserError("the counters of " + name + ": its " + file + " cannot be read");
        }
    }
}
