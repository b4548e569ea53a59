package io.balefs.writable;

import static io.balefs.writable.InProcessWritable.CALLER;
import static io.balefs.writable.InProcessWritable.restarting;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.RangeLock;
import io.balefs.util.Await;
import io.balefs.util.Threads;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Inode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Phaser;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Every call here is first made by a thread that may not wait, and is then restarted, as on a mount. */
// A thread that creates a file leaves its working directory, which other tests of this JVM rely on.
@Timeout(value = 300, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
final class WritableVfsTest {
    private static final int FILES = 100;

    @TempDir
    Path scratch;

    private Path data;
    private InProcessWritable mount;

    @BeforeEach
    void makeSource() throws IOException {
        data = Files.createDirectories(scratch.resolve("source/data"));
        for (int i = 0; i < FILES; i++) {
            Files.writeString(data.resolve("file" + i), "file" + i);
        }
    }

    @AfterEach
    void unmount() throws IOException {
        mount.close();
    }

    private String read(long inodeId, long handle) throws IOException {
        try (NativeBuffer buffer = NativeBuffer.allocate(100 + 2 * Vfs.READ_SLACK_BYTES)) {
            int count = restarting(
                    () -> mount.vfs.dataOps.read(inodeId, handle, 0, new BufferRange(buffer, 0, 100), CALLER));
            return new String(buffer.toArray(0, count), UTF_8);
        }
    }

    /** Collects a listing, ten entries for each call. */
    private static class Listing implements DirectorySink {
        final List<String> names = new ArrayList<>();
        final List<Long> counted = new ArrayList<>();
        long cookie;
        int room;

        @Override
        public boolean fits(Name name) {
            return room > 0;
        }

        @Override
        public void add(Name name, long next, int type, long inode, Entry entry) throws IOException {
            room--;
            cookie = next;
            names.add(name.toString());
            if (entry != null) {
                counted.add(entry.id());
            }
        }
    }

    /** Returns false at the end of the directory. */
    private boolean readMore(long directory, long handle, Listing listing) throws IOException {
        long cookie = listing.cookie;
        listing.room = 10;
        return restarting(() -> {
            mount.vfs.directoryOps.read(directory, handle, cookie, true, listing, CALLER);
            return listing.room < 10;
        });
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void restartedRequestsCountEachLookupOnceAndLeaveNothingOpen(boolean written) throws IOException {
        mount = new InProcessWritable(scratch, true);
        long directory = mount.lookup("data");
        if (written) {
            mount.vfs.namespaceOps.mkdir(directory, Name.of("new"), 0755, 0, CALLER);
        }
        Map<Long, Long> lookups = new HashMap<>();
        for (int round = 0; round < 2; round++) {
            Listing listing = new Listing();
            long listed = mount.open(directory, Fd.O_RDONLY);
            while (readMore(directory, listed, listing)) {
                assertThat(listing.names).doesNotHaveDuplicates();
            }
            mount.release(listed);
            assertThat(listing.names)
                    .filteredOn(name -> name.startsWith("file"))
                    .hasSize(FILES);
            listing.counted.forEach(inodeId -> lookups.merge(inodeId, 1L, Long::sum));

            for (int i = 0; i < FILES; i += 2) {
                long inodeId = mount.lookup("data/file" + i);
                lookups.merge(inodeId, 1L, Long::sum);
                long handle = mount.open(inodeId, Fd.O_RDONLY);
                assertThat(read(inodeId, handle)).isEqualTo("file" + i);
                mount.release(handle);
            }
        }

        // These reads start fetches in the background, whose files stay open for a moment longer.
        Await.until("every file is closed", () -> mount.openFiles().isEmpty());
        for (Map.Entry<Long, Long> counted : lookups.entrySet()) {
            mount.vfs.lookupOps.forget(counted.getKey(), counted.getValue() - 1);
            assertThat(mount.knows(counted.getKey())).isTrue();
            mount.vfs.lookupOps.forget(counted.getKey(), 1);
            assertThat(mount.knows(counted.getKey())).isFalse();
        }
    }

    @Test
    void anOpenThatAWriterOvertakesReadsFromTheSource() throws IOException {
        mount = new InProcessWritable(scratch, true);
        long inodeId = mount.lookup("data/file0");
        mount.beforeLoading = () -> {
            try {
                Threads.together("writer", 1, unused -> () -> {
                    mount.release(mount.open(inodeId, Fd.O_WRONLY));
                    return Files.writeString(data.resolve("file0"), "written");
                });
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        };

        OpenOps.Opened opened = restarting(() -> mount.vfs.openOps.open(inodeId, Fd.O_RDONLY, CALLER));
        assertThat(opened.caching()).isEqualTo(OpenOps.Caching.RENEW);
        assertThat(read(inodeId, opened.handle())).isEqualTo("written");
        mount.release(opened.handle());
        assertThat(mount.openFiles()).isEmpty();
    }

    @Test
    void opensThatRaceAWriterLeaveNoDescriptor() throws IOException {
        mount = new InProcessWritable(scratch, false);
        List<Long> inodeIds = new ArrayList<>();
        for (int i = 0; i < FILES; i++) {
            inodeIds.add(mount.lookup("data/file" + i));
        }
        Phaser together = new Phaser(4);
        Threads.together("opener", 4, thread -> () -> {
            try {
                for (long inodeId : inodeIds) {
                    together.arriveAndAwaitAdvance();
                    for (int i = 0; i < 20; i++) {
                        mount.release(mount.open(inodeId, thread == 0 && i == 10 ? Fd.O_WRONLY : Fd.O_RDONLY));
                    }
                }
                return thread;
            } finally {
                together.arriveAndDeregister();
            }
        });

        assertThat(mount.openFiles()).isEmpty();
    }

    @Test
    void aListingOutlastsTheReleaseOfItsHandle() throws IOException {
        mount = new InProcessWritable(scratch, false);
        long directory = mount.lookup("data");
        mount.vfs.namespaceOps.mkdir(directory, Name.of("new"), 0755, 0, CALLER);
        long handle = mount.open(directory, Fd.O_RDONLY);
        Listing listing = new Listing() {
            @Override
            public void add(Name name, long next, int type, long inode, Entry entry) throws IOException {
                super.add(name, next, type, inode, entry);
                mount.vfs.openOps.release(handle);
            }
        };

        readMore(directory, handle, listing);
        assertThat(listing.names).hasSize(10).allMatch(name -> Files.exists(data.resolve(name)));
        assertThat(mount.openFiles()).isEmpty();
    }

    /** The cache knows files by their paths, so after the rename these reads go to the source. */
    @Test
    void anOpenFileInARenamedDirectoryOutlastsALinkAndAChmodButNotAWrite() throws IOException {
        mount = new InProcessWritable(scratch, false);
        long linked = mount.lookup("data/file0");
        long rewritten = mount.lookup("data/file1");
        long linkedHandle = mount.open(linked, Fd.O_RDONLY);
        long rewrittenHandle = mount.open(rewritten, Fd.O_RDONLY);
        Files.createLink(scratch.resolve("snapshot"), data.resolve("file0"));
        Files.setPosixFilePermissions(data.resolve("file0"), PosixFilePermissions.fromString("r--------"));
        Files.setLastModifiedTime(Files.writeString(data.resolve("file1"), "other"), FileTime.fromMillis(0));
        mount.vfs.namespaceOps.rename(Inode.ROOT_ID, Name.of("data"), Inode.ROOT_ID, Name.of("moved"), 0, CALLER);

        assertThat(read(linked, linkedHandle)).isEqualTo("file0");
        assertThatThrownBy(() -> read(rewritten, rewrittenHandle))
                .isInstanceOfSatisfying(
                        ErrnoException.class, e -> assertThat(e.errno()).isEqualTo(Errno.ESTALE));
        mount.release(linkedHandle);
        mount.release(rewrittenHandle);
    }

    @Test
    void aDeepDirectoryIsFoundAgainAfterARenameWithoutADeepStack() throws IOException {
        String deep = "d" + "/d".repeat(599);
        Path bottom = Files.createDirectories(data.resolveSibling(deep));
        mount = new InProcessWritable(scratch, false);
        long inodeId = mount.lookup(deep);
        mount.lookup("data");
        mount.vfs.namespaceOps.rename(Inode.ROOT_ID, Name.of("data"), Inode.ROOT_ID, Name.of("moved"), 0, CALLER);

        FutureTask<Entry> asking = new FutureTask<>(() -> mount.vfs.attributeOps.get(inodeId, Handle.NO_ID, CALLER));
        new Thread(null, asking, "small-stack", 144 << 10).start();
        assertThat(Threads.await(asking).inode()).isEqualTo(Files.getAttribute(bottom, "unix:ino"));
    }

    @Test
    void closingLeavesNoDescriptorOrMappingAndKeepsTheState() throws IOException {
        mount = new InProcessWritable(scratch, false);
        long written = mount.lookup("data/file0");
        long handle = mount.open(written, Fd.O_RDWR);
        RangeLock wholeFile = new RangeLock(RangeLock.EXCLUSIVE, 0, 0, 0);
        assertThat(mount.vfs.lockOps.lock(new LockOps.LockRequest(written, handle, 1, false, CALLER), wholeFile))
                .isTrue();
        long directory = mount.lookup("data");
        readMore(directory, mount.open(directory, Fd.O_RDONLY), new Listing());
        // After ESTALE, the next lookup pins a descriptor of what it finds.
        long removed = mount.lookup("data/file1");
        Files.delete(data.resolve("file1"));
        assertThat(mount.knows(removed)).isFalse();
        mount.lookup("data/file2");
        assertThat(mount.openFiles())
                .contains(data.toRealPath(), data.resolve("file0").toRealPath());
        Path state = scratch.resolve("state").toRealPath();
        Path before = Files.copy(state, scratch.resolve("state before"));

        mount.vfs.close();

        assertThat(mount.openFiles()).isEmpty();
        assertThat(Files.readString(Path.of("/proc/self/maps"))).doesNotContain(state.toString());
        assertThat(Files.mismatch(state, before)).isEqualTo(-1);
    }
}
