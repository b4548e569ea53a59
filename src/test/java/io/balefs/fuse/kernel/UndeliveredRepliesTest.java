package io.balefs.fuse.kernel;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import io.balefs.vfs.Vfs;
import io.balefs.writable.InProcessWritable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The kernel does not take the reply to a request whose caller was killed. Here /dev/full takes no reply at all. */
// A thread that creates a file leaves its working directory, which other tests of this JVM rely on.
@Timeout(value = 300, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
final class UndeliveredRepliesTest {
    private final WorkerPool pool = WorkerPool.start("test", BlockingPolicy.UNBOUNDED, 1, Threads::tryStart);
    private final Reply reply = new Reply();
    private InProcessWritable mount;
    private Fd device;
    private Responder responder;

    @BeforeEach
    void mount(@TempDir Path scratch) throws IOException {
        Path source = Files.createDirectory(scratch.resolve("source"));
        for (String name : List.of("file", "a longer name")) {
            Files.writeString(source.resolve(name), name);
        }
        mount = new InProcessWritable(scratch, false);
        device = Fd.open("/dev/full", Fd.O_WRONLY);
        try (Fd journal = Fd.open(scratch + "/journal", Fd.O_RDWR | Fd.O_CREAT)) {
            responder = new Responder(
                    device, new WritableDispatcher(mount.vfs, new RequestJournal(journal)), pool, new Warnings());
        }
    }

    @AfterEach
    void unmount() throws IOException {
        pool.stop();
        device.close();
        mount.close();
    }

    /** Returns once the pool has done whatever the failed reply gave it to do. */
    private void answer(Request request) throws IOException {
        InProcessWritable.restarting(() -> responder.answer(request, reply));
        CompletableFuture<Boolean> drained = new CompletableFuture<>();
        pool.execute(request.thread(), unused -> drained.complete(true));
        Threads.await(drained);
    }

    @ParameterizedTest
    @EnumSource(names = {"LOOKUP", "CREATE", "MKNOD", "SYMLINK", "LINK"})
    void theLookupThatARequestCountedIsUndone(Opcode opcode) throws IOException {
        long file = mount.lookup("file");
        Request request = Requests.of(opcode, 1, Vfs.ROOT, 1);
        answer(
                switch (opcode) {
                    case LOOKUP -> Requests.with(request, 0, "file");
                    case CREATE ->
                        Requests.with(
                                Requests.with(request, Wire.CREATE_IN__FLAGS, Fd.O_WRONLY),
                                Wire.CREATE_IN__SIZE,
                                "new");
                    case MKNOD ->
                        Requests.with(
                                Requests.with(request, Wire.MKNOD_IN__MODE, Attributes.FIFO),
                                Wire.MKNOD_IN__SIZE,
                                "new");
                    case SYMLINK -> Requests.with(request, 0, "new\0target");
                    default ->
                        Requests.with(Requests.with(request, Wire.LINK_IN__OLDNODEID, file), Wire.LINK_IN__SIZE, "new");
                });
        long node = reply.bytes().getLong(Reply.BODY + Wire.ENTRY_OUT__NODEID);

        assertThat(mount.knows(file)).isTrue();
        mount.vfs.lookupOps.forget(file, 1);
        assertThat(node).isNotZero();
        assertThat(mount.knows(node)).isFalse();
        assertThat(mount.openFiles()).isEmpty();
    }

    @Test
    void theLookupsOfAListingAreUndone() throws IOException {
        List<Long> nodes = List.of(mount.lookup("file"), mount.lookup("a longer name"));
        long handle = mount.open(Vfs.ROOT, Fd.O_RDONLY);
        Request request = Requests.with(Requests.of(Opcode.READDIRPLUS, 1, Vfs.ROOT, 1), Wire.READ_IN__FH, handle);
        answer(Requests.with(request, Wire.READ_IN__SIZE_FIELD, 4096));

        assertThat(reply.nodesLookedUp(Opcode.READDIRPLUS)).containsAll(nodes);
        for (long node : nodes) {
            assertThat(mount.knows(node)).isTrue();
            mount.vfs.lookupOps.forget(node, 1);
            assertThat(mount.knows(node)).isFalse();
        }
    }

    @Test
    void aFileThatWasOpenedIsClosed() throws IOException {
        answer(Requests.with(Requests.of(Opcode.OPEN, 1, mount.lookup("file"), 1), Wire.OPEN_IN__FLAGS, Fd.O_WRONLY));

        assertThat(reply.bytes().getLong(Reply.BODY + Wire.OPEN_OUT__FH)).isNotZero();
        assertThat(mount.vfs.handlesLostOnRestart()).isZero();
        assertThat(mount.openFiles()).isEmpty();
    }
}
