package io.balefs.index;

import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** The database's keys: a letter, big-endian numbers, and for some a name. docs/formats.md has the table. */
final class IndexKeys {
    static final byte[] SEQUENCE = {'S'};
    static final byte[] PACK = {'P'};
    static final byte[] MANIFESTS = {'M'};
    static final byte[] EDITS = {'E'};

    private IndexKeys() {}

    static byte[] directory(long id) {
        return of('D', Fd.SELF, id);
    }

    static byte[] file(long id) {
        return of('F', Fd.SELF, id);
    }

    static byte[] acl(long id) {
        return of('A', Fd.SELF, id);
    }

    static byte[] appliedRefresh(long subject) {
        return of('C', Fd.SELF, subject);
    }

    static byte[] manifest(long stamp) {
        return of('M', Fd.SELF, stamp);
    }

    static byte[] rows(long directory) {
        return row(directory, Fd.SELF);
    }

    static byte[] row(long directory, Name name) {
        return of('R', name, directory);
    }

    static Name nameOfRow(byte[] key) {
        return nameAfter(key, 1);
    }

    static byte[] listings(long directory) {
        return of('L', Fd.SELF, directory);
    }

    static byte[] listing(long directory, long listing) {
        return of('L', Fd.SELF, directory, listing);
    }

    static byte[] listedFrom(long directory, long listing, long hash) {
        return of('L', Fd.SELF, directory, listing, hash);
    }

    static byte[] listed(long directory, long listing, Name name) {
        return of('L', name, directory, listing, name.hash());
    }

    static long listingOf(byte[] key) {
        return ByteBuffer.wrap(key).getLong(1 + Long.BYTES);
    }

    static Name nameOfListed(byte[] key) {
        return nameAfter(key, 3);
    }

    /** The smallest key after this one. */
    static byte[] successor(byte[] key) {
        return Arrays.copyOf(key, key.length + 1);
    }

    /** A buffer for a value. */
    static ByteBuffer value(int length) {
        return ByteBuffer.allocate(length).order(ByteOrder.LITTLE_ENDIAN);
    }

    static ByteBuffer value(byte[] stored) {
        return ByteBuffer.wrap(stored).order(ByteOrder.LITTLE_ENDIAN);
    }

    private static byte[] of(char letter, Name name, long... numbers) {
        ByteBuffer key = ByteBuffer.allocate(1 + numbers.length * Long.BYTES + name.bytes().length);
        key.put((byte) letter);
        for (long number : numbers) {
            key.putLong(number);
        }
        return key.put(name.bytes()).array();
    }

    private static Name nameAfter(byte[] key, int numbers) {
        return new Name(Arrays.copyOfRange(key, 1 + numbers * Long.BYTES, key.length));
    }
}
