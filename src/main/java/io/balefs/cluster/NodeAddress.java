package io.balefs.cluster;

import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.DatagramSocket;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.net.UnknownHostException;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Chooses the address at which the other nodes reach this one. */
final class NodeAddress {
    /** A server in the source or the options of a mount: NFS's {@code addr=}, or Lustre's {@code 10.0.0.1@o2ib}. */
    private static final Pattern SERVER = Pattern.compile("(?:^|,)addr=([0-9a-fA-F.:]+)|(\\d+\\.\\d+\\.\\d+\\.\\d+)@");

    /** Connecting a datagram socket needs a port, but sends nothing to it. */
    private static final int ANY_PORT = 9;

    private NodeAddress() {}

    /** The address that the user has named by itself, by a host name, or by its interface. */
    static InetAddress named(String text) throws IOException {
        NetworkInterface device = NetworkInterface.getByName(text);
        InetAddress address;
        try {
            address = device == null ? InetAddress.getByName(text) : bestOf(device.inetAddresses());
        } catch (UnknownHostException e) {
            address = null;
        }
        if (address == null || !(address.isLoopbackAddress() || NetworkInterface.getByInetAddress(address) != null)) {
            throw new UserError(
                    "--cluster-address " + text + " is neither an address nor an interface of this node, which has "
                            + NetworkInterface.networkInterfaces()
                                    .map(NetworkInterface::getName)
                                    .sorted()
                                    .collect(Collectors.joining(", ")));
        }
        return address;
    }

    /**
     * The address from which this node reaches the source's server, since that network is the fast one. If the server is not
     * known, the address of the node's own name, or else that of its first interface.
     */
    static InetAddress towards(Optional<MountEntry> sourceMount) throws IOException {
        Optional<String> server = sourceMount.flatMap(NodeAddress::serverOf);
        InetAddress address =
                server.isEmpty() ? null : bestOf(routeTo(server.get()).filter(NodeAddress::isExternal));
        address = address != null ? address : bestOf(addressesOfOwnName().filter(NodeAddress::isExternal));
        address = address != null
                ? address
                : bestOf(NetworkInterface.networkInterfaces()
                        .sorted(Comparator.comparingInt(NetworkInterface::getIndex))
                        .flatMap(NetworkInterface::inetAddresses)
                        .filter(NodeAddress::isExternal));
        return address != null ? address : InetAddress.getLoopbackAddress();
    }

    static Optional<String> serverOf(MountEntry mount) {
        Matcher server = SERVER.matcher(mount.source() + "," + mount.options());
        return server.find() ? Optional.of(server.group(server.group(1) != null ? 1 : 2)) : Optional.empty();
    }

    private static Stream<InetAddress> routeTo(String server) {
        try (DatagramSocket socket = new DatagramSocket(null)) {
            socket.connect(new InetSocketAddress(InetAddress.getByName(server), ANY_PORT));
            return Stream.of(socket.getLocalAddress());
        } catch (IOException | UncheckedIOException e) {
            return Stream.empty(); // the server is reached without IP, as Lustre's can be
        }
    }

    private static Stream<InetAddress> addressesOfOwnName() throws IOException {
        try {
            List<InetAddress> own = NetworkInterface.networkInterfaces()
                    .flatMap(NetworkInterface::inetAddresses)
                    .toList();
            return Arrays.stream(InetAddress.getAllByName(Host.name())).filter(own::contains);
        } catch (UnknownHostException e) {
            return Stream.empty();
        }
    }

    private static boolean isExternal(InetAddress address) {
        return !address.isLoopbackAddress() && !address.isAnyLocalAddress();
    }

    /** The first IPv4 address, or else the first IPv6 address that means the same on another node. */
    private static @Nullable InetAddress bestOf(Stream<InetAddress> addresses) {
        return addresses
                .filter(address -> !address.isLinkLocalAddress())
                .min(Comparator.comparing(address -> !(address instanceof Inet4Address)))
                .orElse(null);
    }
}
