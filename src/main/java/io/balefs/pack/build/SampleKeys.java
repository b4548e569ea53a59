package io.balefs.pack.build;

import io.balefs.source.SourcePath;
import java.util.Arrays;

/**
 * WebDataset's rule for which files form one sample: those whose paths are equal up to the first dot of the name, such
 * as {@code 7.jpg} and {@code 7.cls}. The packer keeps a sample's files together in one shard.
 */
final class SampleKeys {
    private SampleKeys() {}

    /** How many of a name's bytes belong to its sample key. */
    static int lengthIn(byte[] name) {
        int length = 0;
        while (length < name.length && name[length] != '.') {
            length++;
        }
        return length;
    }

    static byte[] of(SourcePath path) {
        byte[] whole = path.bytes();
        byte[] name = path.name().bytes();
        return Arrays.copyOf(whole, whole.length - name.length + lengthIn(name));
    }
}
