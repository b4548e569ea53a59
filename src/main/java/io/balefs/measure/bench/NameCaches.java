package io.balefs.measure.bench;

import io.balefs.measure.probe.LustreMount;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.regex.Pattern;

/**
 * Drops a node's cached names and attributes, which needs root and slows every other job on the node.
 *
 * <p>Writing to the kernel's {@code drop_caches} has hung a Lustre 2.17.0 client (LU-19487), so that is never done on a
 * node that has Lustre mounted. A Lustre client may cache only what it holds a lock for, and writing "clear" to a lock
 * namespace's {@code lru_size} cancels the unused locks ({@code lru_size_store} in {@code ldlm_resource.c}).
 *
 * @param root the directory that holds {@code proc} and {@code sys}
 */
record NameCaches(String root) {
    static final String LUSTRE = "lustre";
    static final NameCaches OF_THIS_NODE = new NameCaches("/");

    private static final String NAMESPACES = "sys/fs/lustre/ldlm/namespaces";

    /** A container need not see the node's Lustre mounts, but sees their lock namespaces. */
    boolean canDrop(MountEntry mount) throws IOException {
        return mount.type().equals(LUSTRE) || lockNamespaces().isEmpty();
    }

    /** Drops what is cached of one mount, and returns a sentence that says what was done. */
    String drop(MountEntry mount) throws IOException {
        if (!canDrop(mount)) {
            return "Not dropped: this node's cached names and attributes of " + mount.mountPoint()
                    + ", because the kernel's drop_caches can hang the node's Lustre client.";
        }
        if (mount.type().equals(LUSTRE)) {
            clearLocks(LustreMount.nameOf(mount));
            return "Before each cold trial, this node's Lustre locks on " + mount.mountPoint()
                    + " were cleared, and with them its cached names and attributes.";
        }
        write(LocalPaths.join(root, "proc/sys/vm/drop_caches"), "2");
        return "Before each cold trial, this node's cached names and attributes were dropped.";
    }

    private List<String> lockNamespaces() throws IOException {
        String path = LocalPaths.join(root, NAMESPACES);
        if (!LocalPaths.exists(path)) {
            return List.of();
        }
        try (Fd directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            return directory.names().stream().map(Name::toString).toList();
        }
    }

    /** A client has a namespace for each metadata target (mdc) and each data target (osc). */
    private void clearLocks(String filesystem) throws IOException {
        List<String> own = lockNamespaces().stream()
                .filter(name ->
                        name.matches(Pattern.quote(filesystem) + "-(MDT\\p{XDigit}+-mdc|OST\\p{XDigit}+-osc)-.*"))
                .toList();
        if (own.isEmpty()) {
            throw new UserError("--drop-caches found no locks of the Lustre filesystem " + filesystem + " in "
                    + LocalPaths.join(root, NAMESPACES));
        }
        for (String name : own) {
            write(LocalPaths.join(root, NAMESPACES + "/" + name + "/lru_size"), "clear");
        }
    }

    private static void write(String path, String text) throws IOException {
        try (Fd control = Fd.open(path, Fd.O_WRONLY)) {
            FdStreams.output(control).write(ByteStrings.encode(text));
        } catch (ErrnoException e) {
            throw new UserError("--drop-caches cannot write to " + path, e);
        }
    }
}
