package io.balefs.db;

import java.io.IOException;
import org.rocksdb.RocksDBException;
import org.rocksdb.Status;

/** A failure of a {@link RocksStore} itself, with RocksDB's message. */
public final class StoreException extends IOException {
    private final boolean damaged;
    private final boolean diskFull;

    StoreException(RocksDBException cause) {
        super(cause.getMessage(), cause);
        Status status = cause.getStatus();
        damaged = status != null && status.getCode() == Status.Code.Corruption;
        diskFull = status != null && status.getSubCode() == Status.SubCode.NoSpace;
    }

    boolean isDamaged() {
        return damaged;
    }

    boolean isDiskFull() {
        return diskFull;
    }
}
