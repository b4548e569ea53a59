package io.balefs.doctor;

import io.balefs.cache.disk.CacheDirectory;
import io.balefs.fuse.Mounter;
import io.balefs.measure.gpu.Nvml;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.mount.MountPointChecks;
import io.balefs.mount.NamespaceAdvice;
import io.balefs.mount.PathArguments;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackDrift;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackNames;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.sys.StatFs;
import io.balefs.util.HumanFormat;
import io.balefs.util.Installation;
import io.balefs.util.Json;
import io.balefs.util.Subprocess;
import io.balefs.util.UserError;
import io.balefs.vfs.packs.PackRole;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Checks whether balefs can work on this machine, and says how to fix what cannot. */
public final class Doctor {
    private static final long LITTLE_SPACE_BYTES = 1L << 30;

    private final List<Check> checks = new ArrayList<>();

    /** The result of one check. {@code status} is "ok", "warning" or "failed". */
    public record Check(
            String name,
            String status,
            String finding,
            @Nullable String fix) {}

    /** What {@code balefs doctor --json} prints. {@code ok} says that no check failed. */
    public record Report(int schema, boolean ok, List<Check> checks) {}

    private Doctor() {}

    /** Without a cache directory, the default one is checked. Without a source, no dataset is checked. */
    public static Report examine(@Nullable String cacheDir, @Nullable String sourcePath) throws IOException {
        Doctor doctor = new Doctor();
        doctor.checkFuse();
        doctor.checkHelper();
        doctor.checkSupervisor();
        doctor.checkCache(
                PathArguments.resolve("cache directory", cacheDir != null ? cacheDir : CacheDirectory.defaultPath()));
        if (sourcePath != null) {
            doctor.checkSource(sourcePath);
        }
        doctor.checkNvml();
        boolean ok = doctor.checks.stream().noneMatch(check -> check.status.equals("failed"));
        return new Report(Json.SCHEMA, ok, doctor.checks);
    }

    private void ok(String name, String finding) {
        checks.add(new Check(name, "ok", finding, null));
    }

    private void problem(String name, boolean fatal, @Nullable String finding, String fix) {
        checks.add(new Check(name, fatal ? "failed" : "warning", String.valueOf(finding), fix));
    }

    private void checkFuse() {
        try {
            Fd.open(Mounter.DEVICE, Fd.O_RDWR).close();
            ok("fuse", Mounter.DEVICE + " opens, on Linux " + System.getProperty("os.version"));
        } catch (ErrnoException e) {
            problem("fuse", true, "cannot open " + Mounter.DEVICE + ": " + e.getMessage(), Mounter.remedy(e));
        }
    }

    private void checkHelper() throws IOException {
        String path = Mounter.findHelper();
        if (path == null) {
            problem(
                    Mounter.HELPER,
                    Host.uid() != 0,
                    "not on the PATH, so only root can use balefs mount",
                    "Install the fuse3 package, or use balefs run.");
        } else if ((Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0).mode() & 04000) == 0) {
            problem(
                    Mounter.HELPER,
                    false,
                    path + " is not setuid, so it may not be able to mount",
                    "Put the system's own fusermount3 first on the PATH, or use balefs run.");
        } else {
            ok(Mounter.HELPER, MountPointChecks.helperVersion());
        }
    }

    /** The supervisor makes these checks itself, because a security policy can treat each program differently. */
    private void checkSupervisor() throws IOException {
        String program = Installation.program("balefs-supervisor");
        String reinstall = "Install balefs again, on a filesystem that allows programs to run.";
        Subprocess.Outcome limits;
        try {
            limits = Subprocess.run(List.of(program, "check-limits"));
        } catch (ErrnoException e) {
            problem("supervisor", true, "cannot run " + program + ": " + e.getMessage(), reinstall);
            return;
        }
        if (!limits.succeeded() && !limits.output().contains("ulimit")) {
            problem("supervisor", true, program + " does not work: " + limits.output(), reinstall);
            return;
        }
        ok("supervisor", program + " runs");
        if (limits.succeeded()) {
            ok("limits", "the limits on open files, memory and file size are high enough");
        } else {
            problem("limits", true, limits.output(), "Raise the limit in the job's script or the scheduler.");
        }
        checkNamespaces(Subprocess.run(List.of(program, "check-namespace")));
    }

    private void checkNamespaces(Subprocess.Outcome attempt) {
        if (attempt.succeeded()) {
            ok("namespaces", "balefs run can mount at the dataset's own path");
        } else {
            problem(
                    "namespaces",
                    false,
                    attempt.output(),
                    "Give balefs run's command {} for the path."
                            + NamespaceAdvice.SYSTEM
                                    .remedy(attempt.output())
                                    .map(" "::concat)
                                    .orElse(""));
        }
    }

    private void checkCache(String path) {
        String fix = "Name a directory on a local disk with --cache-dir.";
        try (Fd directory = Fd.open(nearestExisting(path), Fd.O_PATH | Fd.O_DIRECTORY)) {
            directory.access(Name.of("."), 03);
            StatFs usage = directory.statFs();
            String type = StorageProbe.of(path).mount().type();
            String finding = path + " is on " + type + ", with " + HumanFormat.size(usage.availableBytes()) + " free";
            if (usage.isRemote() || type.equals("tmpfs") || usage.availableBytes() < LITTLE_SPACE_BYTES) {
                problem(
                        "cache",
                        false,
                        finding
                                + (usage.isRemote()
                                        ? ", which is not local"
                                        : type.equals("tmpfs") ? ", which takes RAM" : ""),
                        fix);
            } else {
                ok("cache", finding);
            }
        } catch (IOException e) {
            problem("cache", false, "cannot write to " + path + ": " + e.getMessage(), fix);
        }
    }

    private static String nearestExisting(String path) {
        try {
            return LocalPaths.real(path);
        } catch (ErrnoException e) {
            return e.is(Errno.ENOENT) ? nearestExisting(LocalPaths.parent(path)) : path;
        }
    }

    private void checkSource(String argument) throws IOException {
        try (PosixSource source = PathArguments.openSource(argument, true)) {
            String path = source.location();
            String type = MountEntry.beneathBalefs(path).map(MountEntry::type).orElse("an unknown filesystem");
            if (source.statFs().isRemote()) {
                ok("source", path + " is on " + type);
            } else {
                problem(
                        "source",
                        false,
                        path + " is on " + type + ", a local filesystem",
                        "balefs is unlikely to be faster; balefs bench ladder shows whether it is.");
            }
            String hazard = MountPointChecks.find(path);
            if (hazard != null) {
                problem("in place", false, "an ordinary user cannot mount over " + path, hazard);
            }
            checkPack(source);
        } catch (UserError e) {
            problem("source", true, e.getMessage(), "Check the path and its permissions.");
        }
    }

    private void checkPack(PosixSource source) throws IOException {
        boolean standalone = PackNames.isPack(source);
        String path = standalone ? source.location() : PackNames.defaultPath(source.location());
        String fix = "Run balefs pack " + source.location();
        try (PosixSource directory = PosixSource.open(path, source.metrics())) {
            Manifest manifest = Manifest.read(directory);
            for (Manifest.Part part : manifest.parts()) {
                if (directory.stat(SourcePath.of(part.name()), false).size() != part.sizeBytes()) {
                    throw new PackFormatException(part.name() + " does not have the size that the manifest gives");
                }
            }
            PackRole.requireTrusted(
                    directory, source.stat(SourcePath.ROOT, false).uid());
            PackDrift drift = standalone ? null : PackDrift.sample(source, directory, manifest);
            if (drift != null && drift.isStale()) {
                problem("pack", false, path + " no longer matches the source: " + drift.describe(), fix);
            } else {
                ok("pack", path + " has " + HumanFormat.count(manifest.shards().size(), "shard", "shards"));
            }
        } catch (IOException e) {
            boolean none = !LocalPaths.exists(path);
            problem(
                    "pack",
                    !none,
                    none
                            ? "there is none, so each node's first epoch opens every file"
                            : path + " cannot be used: " + e.getMessage(),
                    fix);
        }
    }

    private void checkNvml() {
        List<String> notes = new ArrayList<>();
        try (Nvml nvml = new Nvml(notes::add)) {
            ok(
                    "nvml",
                    (HumanFormat.count(nvml.gpus().size(), "GPU", "GPUs") + ": "
                                    + nvml.gpus().get(0).name() + ". " + String.join(" ", notes))
                            .strip());
        } catch (UserError e) {
            problem(
                    "nvml",
                    false,
                    e.getMessage(),
                    "Mounts need no GPU, and benchmarks simulate one. To measure real ones, install NVIDIA's driver.");
        }
    }
}
