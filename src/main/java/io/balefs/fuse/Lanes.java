package io.balefs.fuse;

import io.balefs.source.Patience;
import io.balefs.sys.Threads;

/**
 * A mount's lanes. A request waits only for requests of lanes that come earlier in this list, so one thread in each lane
 * is enough to avoid deadlock.
 *
 * @param brief requests that give up on a stalled source
 * @param patient all other requests that wait for the source, including the kernel's writeback of mapped pages
 * @param writes writes, which can wait for the kernel to drop pages, and so for reads and writeback
 * @param locks locks, which can wait for the kernel to drop pages that a write has locked
 */
record Lanes(Lane brief, Lane patient, Lane writes, Lane locks) {
    private static final int FEW_THREADS = 16;
    private static final int MANY_THREADS = 64;

    static Lanes start(boolean writable) {
        Lane brief = Lane.start("balefs-wait-brief", Patience.BRIEF, FEW_THREADS, Threads::tryStart);
        Lane patient = Lane.start("balefs-wait-long", Patience.LONG, MANY_THREADS, Threads::tryStart);
        if (!writable) {
            return new Lanes(brief, patient, patient, patient);
        }
        return new Lanes(
                brief,
                patient,
                Lane.start("balefs-write", Patience.LONG, MANY_THREADS, Threads::tryStart),
                Lane.start("balefs-lock", Patience.LONG, FEW_THREADS, Threads::tryStart));
    }

    Lane forRequest(Request request, Patience needed) {
        return switch (request.opcode()) {
            case WRITE -> request.isWriteback() ? patient : writes;
            case SETLK, SETLKW -> locks;
            default -> needed == Patience.BRIEF ? brief : patient;
        };
    }
}
