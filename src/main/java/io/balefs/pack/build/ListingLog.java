package io.balefs.pack.build;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.pack.IndexLayout;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoAction;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * The directories that a series of background runs has listed, so that a crawl can outlast a job. Using an old listing is
 * safe, because a mount trusts a pack's listing only while the directory has the version that was listed. Any thread may
 * call.
 *
 * <p>Several directories are listed at once, and one directory's names may not fit in memory. So each listing has a random
 * id, and its names are logged as they come. A listing counts only once its last record has been saved.
 *
 * <pre>
 * 'N' a name: id of the listing, the name, whether it is a directory
 * 'D' the end of a listing: id, path, the directory's attributes, the count of names, whether the attributes had settled
 * </pre>
 */
final class ListingLog {
    private static final int NAME_RECORD = 'N';
    private static final int DIRECTORY_RECORD = 'D';
    private static final int COUNT_AT = Attributes.BYTES;
    private static final int ID_AT = COUNT_AT + Long.BYTES;

    @GuardedBy("this")
    private final LogFiles files;

    /** The earlier runs' names. A key is a listing's id and a name, and its value says whether that is a directory. */
    private final ScratchDb.Table names;

    /** The earlier runs' listings by path. A value is the attributes, the count of names, the id, and the flag. */
    private final ScratchDb.Table listings;

    /** One listing of a directory. */
    record Listing(long id, Attributes attributes, boolean settled, long names) {}

    /** Receives the names of a listing. */
    interface NameVisitor {
        void visit(Name name, boolean isDirectory) throws IOException;
    }

    /** Lists one directory of the source. */
    interface Lister {
        void list(NameVisitor visitor) throws IOException;
    }

    private ListingLog(LogFiles files, ScratchDb scratch) {
        this.files = files;
        names = scratch.newTable();
        listings = scratch.newTable();
    }

    /** Loads what the earlier runs of a series have listed. */
    static ListingLog open(WorkDirectory work, ScratchDb scratch, String series) throws IOException {
        ListingLog log = new ListingLog(new LogFiles(work, LogFiles.Kind.LISTINGS, series), scratch);
        LogFiles.readAll(
                work.directory(),
                LogFiles.Kind.LISTINGS,
                work.permissions().audience(),
                (letter, in, writer) -> log.load(letter, in, writer.equals(series)));
        return log;
    }

    private void load(int letter, DataInputStream in, boolean wanted) throws IOException {
        long id = in.readLong();
        byte[] nameOrPath = LogFiles.readBytes(in);
        byte[] details = in.readNBytes(letter == DIRECTORY_RECORD ? ID_AT : 0);
        byte flag = in.readByte();
        if (wanted && letter == NAME_RECORD) {
            names.put(key(id, nameOrPath), new byte[] {flag});
        } else if (wanted) {
            ByteBuffer value = IndexLayout.buffer(ID_AT + Long.BYTES + 1);
            listings.put(nameOrPath, value.put(details).putLong(id).put(flag).array());
        }
    }

    private static byte[] key(long id, byte[] name) {
        return ByteBuffer.allocate(Long.BYTES + name.length)
                .putLong(id)
                .put(name)
                .array();
    }

    /** An earlier run's listing of a directory, or null. See also {@link #isWhole}. */
    @Nullable
    Listing find(SourcePath directory) throws IOException {
        byte[] value = listings.get(directory.bytes());
        if (value == null) {
            return null;
        }
        ByteBuffer in = ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN);
        return new Listing(
                in.getLong(ID_AT), Attributes.read(in, 0), value[value.length - 1] != 0, in.getLong(COUNT_AT));
    }

    /** Whether all names of a listing were loaded. Some may have been in another file of the log, which was damaged. */
    boolean isWhole(Listing listing) throws IOException {
        LongAdder count = new LongAdder();
        names.scan(key(listing.id, new byte[0]), (key, value) -> count.increment());
        return count.sum() == listing.names;
    }

    /** Visits the names of a listing that {@link #find} has returned. */
    void replay(Listing listing, NameVisitor visitor) throws IOException {
        names.scan(
                key(listing.id, new byte[0]),
                (key, value) ->
                        visitor.visit(new Name(Arrays.copyOfRange(key, Long.BYTES, key.length)), value[0] != 0));
    }

    /** Runs a listing of the source, and logs it. The names are passed on to the visitor. */
    void record(SourcePath path, Attributes attributes, boolean settled, Lister lister, NameVisitor visitor)
            throws IOException {
        long id = ThreadLocalRandom.current().nextLong();
        LongAdder count = new LongAdder();
        lister.list((name, isDirectory) -> {
            log(() -> addName(id, name, isDirectory));
            count.increment();
            visitor.visit(name, isDirectory);
        });
        log(() -> addDirectory(new Listing(id, attributes, settled, count.sum()), path));
    }

    /** The crawler takes an {@link ErrnoException} for the source's answer about the directory that it is listing. */
    private static void log(IoAction write) throws IOException {
        try {
            write.run();
        } catch (ErrnoException e) {
            throw new UserError("cannot write in the pack directory", e);
        }
    }

    private synchronized void addName(long id, Name name, boolean isDirectory) throws IOException {
        DataOutputStream out = files.startRecord(NAME_RECORD);
        out.writeLong(id);
        LogFiles.writeBytes(out, name.bytes());
        out.writeBoolean(isDirectory);
    }

    private synchronized void addDirectory(Listing listing, SourcePath path) throws IOException {
        ByteBuffer details = IndexLayout.buffer(ID_AT);
        listing.attributes.write(details);
        details.putLong(COUNT_AT, listing.names);
        DataOutputStream out = files.startRecord(DIRECTORY_RECORD);
        out.writeLong(listing.id);
        LogFiles.writeBytes(out, path.bytes());
        out.write(details.array());
        out.writeBoolean(listing.settled);
    }

    /** Makes what has been added available to later runs. */
    synchronized void save() throws IOException {
        if (files.hasUnsavedRecords()) {
            files.complete();
        }
    }
}
