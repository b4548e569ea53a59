package io.balefs.job;

import io.balefs.fuse.KernelMountOptions;
import io.balefs.fuse.Mounter;
import io.balefs.mount.Mount;
import io.balefs.mount.NamespaceAdvice;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.mount.supervisor.SupervisorSocket;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.List;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Connects a job's mounts to the kernel: at the sources' own paths in the job's namespace if possible, and otherwise at
 * private mount points. Only the thread that starts the job uses this class.
 */
final class MountPlacer {
    /** native/supervisor/command.c replaces these placeholders, and sets the variables. */
    private static final Pattern PLACEHOLDER = Pattern.compile("\\{(root\\d+)?}");

    private static final String ROOT_VARIABLE = "BALEFS_ROOT";
    private static final int MAX_SCRIPT_BYTES = 1 << 20;

    private final List<String> command;
    private final boolean usesNamespace;
    private final boolean followsLinks;
    private final NativeSupervisor supervisor;
    private boolean hasUsedNamespace;

    MountPlacer(List<String> command, boolean usesNamespace, boolean followsLinks, NativeSupervisor supervisor) {
        this.command = command;
        this.usesNamespace = usesNamespace;
        this.followsLinks = followsLinks;
        this.supervisor = supervisor;
    }

    /** Whether a mount has been made in the job's namespace. From then on this daemon cannot start the job raw. */
    boolean hasUsedNamespace() {
        return hasUsedNamespace;
    }

    /** Places the mounts in their order. They all have one transport. */
    void place(List<Mount> mounts) throws IOException {
        Mount first = mounts.get(0);
        String whyNot = !usesNamespace
                ? "--no-namespace was given"
                : first.spec().usesKernelTransport() ? mountInNamespace(first) : "jnr-fuse cannot mount in a namespace";
        if (whyNot != null) {
            mountPrivately(mounts, whyNot);
            return;
        }
        for (Mount mount : mounts.subList(1, mounts.size())) {
            String problem = mountInNamespace(mount);
            if (problem != null) {
                throw new UserError("cannot cover " + mount.spec().mountPoint() + ": " + problem);
            }
        }
    }

    /** Has the job mount at the source's own path, in a namespace of its own. Returns why it could not, or null. */
    private @Nullable String mountInNamespace(Mount mount) throws IOException {
        String path = mount.spec().mountPoint();
        KernelMountOptions options = mount.kernelOptions(true);
        SupervisorSocket.RUNNER.send(
                'M', List.of(path, Integer.toString(options.flags()), options.kernelOptions()), null);
        SupervisorSocket.Message reply = SupervisorSocket.RUNNER.receive();
        Fd namespace = reply.kind() == 'C' ? SupervisorSocket.RUNNER.receive().descriptor() : null;
        if (reply.kind() == 'D') {
            return reply.word();
        }
        hasUsedNamespace = true;
        if (reply.descriptor() == null || namespace == null) {
            throw new InterruptedIOException("stopped before the command started");
        }
        try (namespace) {
            supervisor.keepNamespace(namespace);
        }
        MountEntry entry = MountEntry.at(path, reply.word())
                .orElseThrow(() -> new UserError("the mount did not appear in the job's namespace"));
        mount.adopt(reply.descriptor(), entry, Host.uid() != 0);
        return null;
    }

    private void mountPrivately(List<Mount> mounts, String whyNotInPlace) throws IOException {
        Mounter.requireFuse();
        if (followsLinks) {
            throw new UserError(
                    "--follow-links needs the mounts at their sources' own paths, where the links lead, and they cannot be there ("
                            + whyNotInPlace + ")." + remedy(whyNotInPlace));
        }
        if (command.stream().noneMatch(MountPlacer::canLearnThePath)) {
            throw new UserError("the mount cannot be at the dataset's own path (" + whyNotInPlace
                    + "), and the command would not learn of another. Put {} in it where the path goes, or use $"
                    + ROOT_VARIABLE + "."
                    + remedy(whyNotInPlace));
        }
        for (Mount mount : mounts) {
            PrivateMounts.mount(mount);
        }
    }

    private static String remedy(String whyNotInPlace) {
        return NamespaceAdvice.SYSTEM.remedy(whyNotInPlace).map(" "::concat).orElse("");
    }

    /** Whether a word of the command has a placeholder or a variable, or names a script that has a variable. */
    private static boolean canLearnThePath(String word) {
        if (PLACEHOLDER.matcher(word).find() || word.contains(ROOT_VARIABLE)) {
            return true;
        }
        try {
            Attributes file = Fd.CWD.stat(Name.of(word), Fd.FOLLOW, 0);
            return file.isRegular()
                    && file.size() <= MAX_SCRIPT_BYTES
                    && FdStreams.readText(word).contains(ROOT_VARIABLE);
        } catch (IOException e) {
            return false;
        }
    }
}
