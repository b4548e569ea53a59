package io.balefs.pack.build;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.IndexLayout;
import io.balefs.pack.PackEntry;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Name;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import org.apache.commons.io.function.IOConsumer;

/**
 * The members that the crawl has found, sorted in the order in which they go into shards. Any thread may add to it.
 *
 * <p>A key is the directory's path, NUL, the sample key, NUL, and the name. A directory's own key has an empty name, so
 * the directory comes before its leaves, and the leaves of one sample are adjacent. A value is the directory's number
 * and the length of the name, followed for a directory by its attributes.
 */
final class MemberTable {
    private static final int ATTRIBUTES_AT = 2 * Integer.BYTES;

    private final ScratchDb.Table table;

    MemberTable(ScratchDb scratch) {
        table = scratch.newTable();
    }

    /** Call this once the directory has been listed to its end. Without it, the directory's leaves are not visited. */
    void addDirectory(int number, SourcePath path, Attributes attributes) throws IOException {
        ByteBuffer value = IndexLayout.buffer(ATTRIBUTES_AT + Attributes.BYTES)
                .putInt(number)
                .putInt(0);
        attributes.write(value);
        table.put(key(path, new byte[0]), value.array());
    }

    void addLeaf(int directory, SourcePath path) throws IOException {
        byte[] name = path.name().bytes();
        table.put(
                key(requireNonNull(path.parent()), name),
                IndexLayout.buffer(ATTRIBUTES_AT)
                        .putInt(directory)
                        .putInt(name.length)
                        .array());
    }

    private static byte[] key(SourcePath directory, byte[] name) {
        byte[] path = directory.bytes();
        int sampleKeyLength = SampleKeys.lengthIn(name);
        return ByteBuffer.allocate(2 + path.length + sampleKeyLength + name.length)
                .put(path)
                .put((byte) 0)
                .put(name, 0, sampleKeyLength)
                .put((byte) 0)
                .put(name)
                .array();
    }

    void forEach(IOConsumer<Member> visitor) throws IOException {
        table.scan(new ScratchDb.PairVisitor() {
            // The directory whose key came last.
            private int directory = PackEntry.ROOT_DIRECTORY;
            private SourcePath path = SourcePath.ROOT;
            private long version;

            @Override
            public void visit(byte[] key, byte[] value) throws IOException {
                ByteBuffer in = ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN);
                int number = in.getInt();
                int nameLength = in.getInt();
                if (nameLength == 0) {
                    Attributes attributes = Attributes.read(in, ATTRIBUTES_AT);
                    directory = number;
                    path = SourcePath.of(ByteStrings.decode(Arrays.copyOf(key, key.length - 2)));
                    version = attributes.versionDigest();
                    visitor.accept(new Member.Listed(path, attributes));
                } else if (number == directory) {
                    Name name = new Name(Arrays.copyOfRange(key, key.length - nameLength, key.length));
                    visitor.accept(new Member.Leaf(number, path.child(name), version));
                }
            }
        });
    }
}
