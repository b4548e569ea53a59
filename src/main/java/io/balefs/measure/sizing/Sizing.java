package io.balefs.measure.sizing;

import io.balefs.util.HumanFormat;

/** Works out the storage that a cluster needs. The constants are rules of thumb, which the sheet states. */
public final class Sizing {
    private static final int MAX_GPUS_FOR_NFS = 32;
    private static final int MIN_GPUS_FOR_PARALLEL = 64;
    private static final int MIN_PARALLEL_HOSTS = 6;
    private static final double ONE_PORT_RATE = 25e9;
    private static final double TWO_PORT_RATE = 40e9;
    private static final Requirements.Protection USUAL = new Requirements.Protection(6, 2);

    private final Requirements needs;
    private final Requirements.Storage storage;
    private final SizingReport sheet = new SizingReport();
    private final BandwidthDemand demand;
    private final boolean parallel;

    private Sizing(Requirements needs) {
        this.needs = needs;
        storage = needs.storage();
        demand = new BandwidthDemand(needs, sheet);
        parallel = (!needs.servingOnly() && needs.gpus() > MAX_GPUS_FOR_NFS)
                || storage.protection() != null
                || storage.racks() > 0;
    }

    public static SizingReport of(Requirements needs) {
        Sizing sizing = new Sizing(needs);
        sizing.advise();
        long hosts = sizing.hosts();
        if (sizing.parallel) {
            sizing.protect(hosts);
        }
        sizing.ports(hosts);
        return sizing.sheet;
    }

    private void advise() {
        String gpus = HumanFormat.count(needs.gpus(), "GPU", "GPUs");
        if (needs.servingOnly()) {
            sheet.advise("nfs", "Plain NFS will do for serving weights only. A node-local cache makes restarts quick.");
        } else if (needs.gpus() >= MIN_GPUS_FOR_PARALLEL) {
            sheet.advise("parallel", "Use a parallel filesystem: " + gpus + " of continuous training is 64 or more.");
        } else if (needs.gpus() > MAX_GPUS_FOR_NFS) {
            sheet.advise(
                    "either",
                    "With " + gpus
                            + ", between 32 and 64, either can do: measure NFS with balefs bench ladder before buying the parallel filesystem sized here.");
        } else if (needs.gpus() > 0) {
            sheet.advise("nfs", "Plain NFS will do for " + gpus + ", as it does up to 32.");
        }
    }

    private double peak() {
        return Math.max(demand.readRate, Math.max(demand.burstRate, demand.loadRate));
    }

    private long hosts() {
        double each = storage.hostBytesPerSecond() > 0
                ? storage.hostBytesPerSecond()
                : storage.ports() > 1 ? TWO_PORT_RATE : ONE_PORT_RATE;
        long needed = roundUp(peak() / each);
        long least = parallel ? MIN_PARALLEL_HOSTS : 1;
        int stripe = storage.protection() == null ? 0 : storage.protection().width();
        long hosts = storage.hosts() > 0 ? storage.hosts() : Math.max(Math.max(needed, least), stripe);
        if (peak() > 0) {
            sheet.add(
                    "peak_bytes_per_second",
                    "Peak bandwidth",
                    peak(),
                    "the largest of reads, write burst and model loading");
        } else {
            sheet.assume(
                    "No rate was given, so the hosts are the fewest that work. Add --sample-size, --batch and --steps-per-second, or --parameters.");
        }
        sheet.add(
                "storage_hosts",
                "Storage hosts",
                (double) hosts,
                storage.hosts() > 0
                        ? "as given"
                        : BandwidthDemand.size(peak()) + "/s / " + BandwidthDemand.size(each) + "/s a host, rounded up"
                                + (parallel ? "; at least 6 for a parallel filesystem" : "")
                                + (stripe > least ? ", and " + stripe + " for the stripe" : ""));
        sheet.assume(
                "A storage host delivers 25 GB/s, or 40 GB/s with two 400G ports, for writes as for reads. Check that with its vendor.");
        if (storage.hosts() > 0) {
            sheet.check(
                    "hosts",
                    hosts >= Math.max(needed, least),
                    true,
                    "The peak" + (parallel ? ", and a parallel filesystem's least of 6, need " : " needs ")
                            + HumanFormat.count(Math.max(needed, least), "host", "hosts") + "; there are " + hosts
                            + ".");
        }
        if (!parallel && needed > 1) {
            sheet.check(
                    "one_server",
                    false,
                    false,
                    "The peak is more than one NFS server gives. Allow a longer window, stage on the nodes, or spread it over "
                            + needed + " servers.");
        }
        if (parallel && needs.gpus() > 0) {
            long fewest = roundUp(needs.servers() / 8.0);
            long most = roundUp(needs.servers() / 4.0);
            sheet.check(
                    "hosts_for_servers",
                    hosts >= fewest && hosts <= Math.max(most, MIN_PARALLEL_HOSTS),
                    false,
                    "One host for 4 to 8 GPU servers would be " + (fewest == most ? "" : fewest + " to ") + most
                            + " for " + needs.servers() + " servers"
                            + (hosts < fewest
                                    ? "; " + hosts + " leaves little room for other work."
                                    : hosts > Math.max(most, MIN_PARALLEL_HOSTS) ? "; the peak asks for more." : "."));
        }
        return hosts;
    }

    private void protect(long hosts) {
        Requirements.Protection scheme = storage.protection() != null
                ? storage.protection()
                : hosts >= USUAL.width()
                        ? USUAL
                        : new Requirements.Protection((int) Math.max(1, hosts - USUAL.parity()), USUAL.parity());
        double usable = sheet.add(
                "usable_capacity_percent",
                "Usable capacity",
                100.0 * scheme.data() / scheme.width(),
                scheme.data() + " / " + scheme.width() + " under " + scheme);
        if (storage.protection() == null) {
            sheet.assume("Protection is 6+2, or the widest stripe with two parities that fits the hosts.");
        }
        if (demand.hotBytes > 0) {
            double raw = sheet.add(
                    "raw_capacity_bytes",
                    "Raw capacity",
                    demand.hotBytes * 100 / usable,
                    BandwidthDemand.size(demand.hotBytes) + " / " + HumanFormat.percent(usable));
            sheet.add(
                    "raw_capacity_bytes_per_host",
                    "  in each host",
                    raw / hosts,
                    BandwidthDemand.size(raw) + " / " + hosts + " hosts");
        }
        boolean fits = scheme.width() <= hosts;
        sheet.check(
                "stripe",
                fits,
                true,
                "A " + scheme + " stripe needs " + scheme.width() + " hosts, and there are " + hosts
                        + (fits ? "." : ". Add hosts, or choose a narrower one."));
        long racks = roundUp((double) hosts / scheme.parity());
        sheet.add(
                "least_racks",
                "Racks, at least",
                (double) racks,
                hosts + " hosts / " + scheme.parity() + " that the parity can lose");
        sheet.assume(
                "Stripes are placed without regard to racks, so a rack may hold no more hosts than there are parities.");
        if (storage.racks() > 0) {
            long lost = roundUp((double) hosts / storage.racks());
            sheet.check(
                    "rack_loss",
                    lost <= scheme.parity(),
                    true,
                    "Losing one of " + HumanFormat.count(storage.racks(), "rack", "racks") + " loses " + lost
                            + " hosts, and the parity covers " + scheme.parity()
                            + (lost <= scheme.parity() ? "." : ". Spread them over " + racks + " racks."));
        }
    }

    private void ports(long hosts) {
        long each = needs.servers() == 0 ? 0 : Math.max(1, roundUp(peak() / needs.servers() / ONE_PORT_RATE));
        sheet.add(
                "fabric_ports",
                "Storage fabric ports, 400G",
                (double) (hosts * storage.ports() + each * needs.servers()),
                HumanFormat.count(hosts, "host", "hosts") + " x " + storage.ports()
                        + (each == 0
                                ? ""
                                : " + " + HumanFormat.count(needs.servers(), "GPU server", "GPU servers") + " x "
                                        + each));
        if (needs.gpus() > 0) {
            sheet.assume("A GPU server has " + needs.gpusPerServer()
                    + " GPUs. The ports leave out the training fabric and links between switches.");
        }
    }

    /** Not for the last bit of a quotient that is whole. */
    private static long roundUp(double value) {
        return (long) Math.ceil(value * (1 - 1e-12));
    }
}
