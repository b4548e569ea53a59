package io.balefs.measure.sizing;

import io.balefs.util.HumanFormat;

/**
 * Works out the storage that a cluster needs: the kind of filesystem, the hosts, the protection and the ports.
 * {@link StorageDemand} supplies the bandwidth and the capacity. The constants are rules of thumb, and the report
 * states each of them.
 */
public final class Sizing {
    private static final int MAX_GPUS_FOR_NFS = 32;
    private static final int MIN_GPUS_FOR_PARALLEL = 64;
    private static final int MIN_PARALLEL_HOSTS = 6;
    private static final double ONE_PORT_BYTES_PER_SECOND = 25e9;
    private static final double TWO_PORT_BYTES_PER_SECOND = 40e9;
    private static final Requirements.Protection DEFAULT_PROTECTION = new Requirements.Protection(6, 2);

    private final Requirements requirements;
    private final Requirements.Storage storage;
    private final SizingReport report = new SizingReport();
    private final StorageDemand demand;
    private final boolean parallel;

    private Sizing(Requirements requirements) {
        this.requirements = requirements;
        storage = requirements.storage();
        demand = new StorageDemand(requirements, report);
        parallel = (!requirements.servingOnly() && requirements.gpus() > MAX_GPUS_FOR_NFS)
                || storage.protection() != null
                || storage.racks() > 0;
    }

    public static SizingReport of(Requirements requirements) {
        Sizing sizing = new Sizing(requirements.withImpliedValues());
        sizing.adviseFilesystem();
        long hosts = sizing.addHosts();
        if (sizing.parallel) {
            sizing.addProtection(hosts);
        }
        sizing.addPorts(hosts);
        return sizing.report;
    }

    private void adviseFilesystem() {
        String gpus = HumanFormat.count(requirements.gpus(), "GPU", "GPUs");
        if (requirements.servingOnly()) {
            report.advise(
                    "nfs", "Plain NFS will do for serving weights only. A node-local cache makes restarts quick.");
        } else if (requirements.gpus() >= MIN_GPUS_FOR_PARALLEL) {
            report.advise(
                    "parallel",
                    "Use a parallel filesystem. Training needs one from 64 GPUs on, and you have " + gpus + ".");
        } else if (requirements.gpus() > MAX_GPUS_FOR_NFS) {
            report.advise(
                    "either",
                    "With " + gpus
                            + ", between 32 and 64, either can do: measure NFS with balefs bench ladder before buying the parallel filesystem sized here.");
        } else if (requirements.gpus() > 0) {
            report.advise("nfs", "Plain NFS will do for " + gpus + ", as it does up to 32.");
        }
    }

    private double peakBytesPerSecond() {
        return Math.max(demand.readBytesPerSecond, Math.max(demand.burstBytesPerSecond, demand.loadBytesPerSecond));
    }

    private long addHosts() {
        double each = storage.hostBytesPerSecond() > 0
                ? storage.hostBytesPerSecond()
                : storage.ports() > 1 ? TWO_PORT_BYTES_PER_SECOND : ONE_PORT_BYTES_PER_SECOND;
        long needed = roundUp(peakBytesPerSecond() / each);
        long least = parallel ? MIN_PARALLEL_HOSTS : 1;
        int stripe = storage.protection() == null ? 0 : storage.protection().width();
        long hosts = storage.hosts() > 0 ? storage.hosts() : Math.max(Math.max(needed, least), stripe);
        if (peakBytesPerSecond() > 0) {
            report.add(
                    "peak_bytes_per_second",
                    "Peak bandwidth",
                    peakBytesPerSecond(),
                    "the largest of reads, write burst and model loading");
        } else {
            report.assume(
                    "No rate was given, so the hosts are the fewest that work. Add --sample-size, --batch and --steps-per-second, or --parameters.");
        }
        report.add(
                "storage_hosts",
                "Storage hosts",
                (double) hosts,
                storage.hosts() > 0
                        ? "as given"
                        : StorageDemand.size(peakBytesPerSecond()) + "/s / " + StorageDemand.size(each)
                                + "/s a host, rounded up"
                                + (parallel ? "; at least 6 for a parallel filesystem" : "")
                                + (stripe > least ? ", and " + stripe + " for the stripe" : ""));
        report.assume(
                "A storage host delivers 25 GB/s, or 40 GB/s with two 400G ports, for writes as for reads. Check that with its vendor.");
        if (storage.hosts() > 0) {
            report.check(
                    "hosts",
                    hosts >= Math.max(needed, least),
                    true,
                    (parallel ? "A parallel filesystem for this peak needs " : "The peak needs ")
                            + HumanFormat.count(Math.max(needed, least), "host", "hosts") + "; there are " + hosts
                            + ".");
        }
        if (!parallel && needed > 1) {
            report.check(
                    "one_server",
                    false,
                    false,
                    "The peak is more than one NFS server gives. Allow a longer window, stage on the nodes, or spread it over "
                            + needed + " servers.");
        }
        if (parallel && requirements.gpus() > 0) {
            long fewest = roundUp(requirements.servers() / 8.0);
            long most = roundUp(requirements.servers() / 4.0);
            report.check(
                    "hosts_for_servers",
                    hosts >= fewest && hosts <= Math.max(most, MIN_PARALLEL_HOSTS),
                    false,
                    "One host for 4 to 8 GPU servers would be " + (fewest == most ? "" : fewest + " to ") + most
                            + " for " + requirements.servers() + " servers"
                            + (hosts < fewest
                                    ? "; " + hosts + " leaves little room for other work."
                                    : hosts > Math.max(most, MIN_PARALLEL_HOSTS) ? "; the peak asks for more." : "."));
        }
        return hosts;
    }

    private void addProtection(long hosts) {
        Requirements.Protection scheme = storage.protection() != null
                ? storage.protection()
                : hosts >= DEFAULT_PROTECTION.width()
                        ? DEFAULT_PROTECTION
                        : new Requirements.Protection(
                                (int) Math.max(1, hosts - DEFAULT_PROTECTION.parity()), DEFAULT_PROTECTION.parity());
        double usable = report.add(
                "usable_capacity_percent",
                "Usable capacity",
                100.0 * scheme.data() / scheme.width(),
                scheme.data() + " / " + scheme.width() + " under " + scheme);
        if (storage.protection() == null) {
            report.assume("Protection is 6+2, or the widest stripe with two parities that fits the hosts.");
        }
        if (demand.hotTierBytes > 0) {
            double raw = report.add(
                    "raw_capacity_bytes",
                    "Raw capacity",
                    demand.hotTierBytes * 100 / usable,
                    StorageDemand.size(demand.hotTierBytes) + " / " + HumanFormat.percent(usable));
            report.add(
                    "raw_capacity_bytes_per_host",
                    "  in each host",
                    raw / hosts,
                    StorageDemand.size(raw) + " / " + hosts + " hosts");
        }
        boolean fits = scheme.width() <= hosts;
        report.check(
                "stripe",
                fits,
                true,
                "A " + scheme + " stripe needs " + scheme.width() + " hosts, and there are " + hosts
                        + (fits ? "." : ". Add hosts, or choose a narrower one."));
        long racks = roundUp((double) hosts / scheme.parity());
        report.add(
                "least_racks",
                "Racks, at least",
                (double) racks,
                hosts + " hosts / " + scheme.parity() + " that the parity can lose");
        report.assume(
                "Stripes are placed without regard to racks, so a rack may hold no more hosts than there are parities.");
        if (storage.racks() > 0) {
            long lost = roundUp((double) hosts / storage.racks());
            report.check(
                    "rack_loss",
                    lost <= scheme.parity(),
                    true,
                    "Losing one of " + HumanFormat.count(storage.racks(), "rack", "racks") + " loses " + lost
                            + " hosts, and the parity covers " + scheme.parity()
                            + (lost <= scheme.parity() ? "." : ". Spread them over " + racks + " racks."));
        }
    }

    private void addPorts(long hosts) {
        long each = requirements.servers() == 0
                ? 0
                : Math.max(1, roundUp(peakBytesPerSecond() / requirements.servers() / ONE_PORT_BYTES_PER_SECOND));
        report.add(
                "fabric_ports",
                "Storage fabric ports, 400G",
                (double) (hosts * storage.ports() + each * requirements.servers()),
                HumanFormat.count(hosts, "host", "hosts") + " x " + storage.ports()
                        + (each == 0
                                ? ""
                                : " + " + HumanFormat.count(requirements.servers(), "GPU server", "GPU servers") + " x "
                                        + each));
        if (requirements.gpus() > 0) {
            report.assume("A GPU server has " + requirements.gpusPerServer()
                    + " GPUs. The ports leave out the training fabric and links between switches.");
        }
    }

    /** Rounds up, unless the value exceeds a whole number only by a floating-point error. */
    private static long roundUp(double value) {
        return (long) Math.ceil(value * (1 - 1e-12));
    }
}
