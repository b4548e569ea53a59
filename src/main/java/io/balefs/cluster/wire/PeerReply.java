package io.balefs.cluster.wire;

/**
 * The answer to a {@link PeerRequest}, without the data that follows it.
 *
 * @param length how many bytes of data follow
 * @param checksum the CRC-32C of the data. Of a referral, the CRC-32C that the chunk must have
 * @param node of a referral, the node to ask
 */
public record PeerReply(Status status, int length, int checksum, long node) {
    public static final PeerReply DECLINED = new PeerReply(Status.DECLINED, 0, 0, 0);
    public static final PeerReply CANNOT_KEEP = new PeerReply(Status.CANNOT_KEEP, 0, 0, 0);

    /** A status's code on the wire is its position here. */
    public enum Status {
        /** The member is still working on the request. Another reply follows. */
        WAIT,
        /** The member cannot or will not answer, so the asker should go to the source. */
        DECLINED,
        /** As {@link #DECLINED}, and asking again will not help: the member does not know the blob, or has no room for it. */
        CANNOT_KEEP,
        DATA,
        /** The owner is busy with this chunk, and names a member that has asked for the chunk earlier. */
        REFERRAL
    }

    public static PeerReply data(int length, int checksum) {
        return new PeerReply(Status.DATA, length, checksum, 0);
    }

    public static PeerReply referral(long node, int checksum) {
        return new PeerReply(Status.REFERRAL, 0, checksum, node);
    }
}
