package io.balefs.index;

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
    static final byte[] DIRECTORIES = {'D'};
    static final byte[] NESTED_PACKS = {'K'};
    static final byte[] SWEEP = {'W'};

    private IndexKeys() {}

    static byte[] directory(long id) {
        return key('D', id);
    }

    static byte[] file(long id) {
        return key('F', id);
    }

    static byte[] acl(long id) {
        return key('A', id);
    }

    static byte[] appliedRefresh(long subject) {
        return key('C', subject);
    }

    static byte[] manifest(long sequence) {
        return key('M', sequence);
    }

    static byte[] nestedPack(long idPrefix) {
        return key('K', idPrefix);
    }

    static byte[] nestedPacksOf(long directory) {
        return key('N', directory);
    }

    /** The prefix of the keys of a directory's dentries. */
    static byte[] dentries(long directory) {
        return key('R', directory);
    }

    static byte[] dentry(long directory, Name name) {
        return keyWithName('R', name, directory);
    }

    static Name nameOfDentry(byte[] key) {
        return nameAfter(key, 1);
    }

    /** The prefix of the keys of all of a directory's listings. */
    static byte[] listings(long directory) {
        return key('L', directory);
    }

    /** The prefix of the keys of one listing. */
    static byte[] listing(long directory, long listingSequence) {
        return key('L', directory, listingSequence);
    }

    static byte[] listingFromHash(long directory, long listingSequence, long hash) {
        return key('L', directory, listingSequence, hash);
    }

    static byte[] listingEntry(long directory, long listingSequence, Name name) {
        return keyWithName('L', name, directory, listingSequence, name.hash());
    }

    static long listingSequenceOf(byte[] key) {
        return ByteBuffer.wrap(key).getLong(1 + Long.BYTES);
    }

    static Name nameOfListingEntry(byte[] key) {
        return nameAfter(key, 3);
    }

    /** The smallest key after this one. */
    static byte[] successor(byte[] key) {
        return Arrays.copyOf(key, key.length + 1);
    }

    /** A buffer for a value. Values are little-endian, while keys are big-endian so that they sort by number. */
    static ByteBuffer value(int length) {
        return ByteBuffer.allocate(length).order(ByteOrder.LITTLE_ENDIAN);
    }

    static ByteBuffer value(byte[] stored) {
        return ByteBuffer.wrap(stored).order(ByteOrder.LITTLE_ENDIAN);
    }

    private static byte[] key(char letter, long... numbers) {
        return keyWithName(letter, Name.EMPTY, numbers);
    }

    private static byte[] keyWithName(char letter, Name name, long... numbers) {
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
