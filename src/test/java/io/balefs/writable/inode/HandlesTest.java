package io.balefs.writable.inode;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import java.io.IOException;
import java.util.List;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

final class HandlesTest {
    private static final long INODE_ID = 42;

    private SlabFixture shared;

    @BeforeEach
    void open() throws IOException {
        shared = new SlabFixture();
    }

    @AfterEach
    void close() {
        shared.close();
    }

    private Handle add(Handle.Kind kind) throws IOException {
        return shared.handles.add(INODE_ID, kind, Handle.UNKNOWN_BIRTH, Credentials.OWN);
    }

    private Handle get(Handle handle) throws IOException {
        return shared.handles.getOrAdopt(INODE_ID, handle.id(), Credentials.OWN);
    }

    private static void assertFails(int errno, ThrowingCallable call) {
        assertThatThrownBy(call)
                .isInstanceOfSatisfying(
                        ErrnoException.class, e -> assertThat(e.errno()).isEqualTo(errno));
    }

    @Test
    void aHandleIsFoundUntilItIsRemoved() throws IOException {
        Handle first = add(Handle.Kind.READING);
        Handle second = add(Handle.Kind.CACHED);
        assertThat(get(first)).isSameAs(first);
        shared.handles.remove(first.id());
        assertThat(shared.handles.ofInode(INODE_ID)).containsExactly(second);
        assertFails(Errno.EBADF, () -> get(first));
    }

    @Test
    void handleIdsHaveTheReleasedLayout() throws IOException {
        assertThat(List.of(
                        add(Handle.Kind.READING).id(),
                        add(Handle.Kind.WRITING).id(),
                        add(Handle.Kind.CACHED).id()))
                .containsExactly(2L << 48, 2L << 48 | 4 | 1, 2L << 48 | 8 | 2);
    }

    @Test
    void aSuccessorAdoptsReadersAndRefusesWritersAndLockHolders() throws IOException {
        Handle cached = add(Handle.Kind.CACHED);
        Handle writer = add(Handle.Kind.WRITING);
        Handle locked = add(Handle.Kind.READING);
        Handle unlocked = add(Handle.Kind.READING);
        shared.handles.noteLocked(locked.id());
        shared.handles.noteLocked(unlocked.id());
        shared.handles.noteUnlocked(unlocked.id());
        assertThat(shared.handles.countLostOnRestart()).isEqualTo(2);

        shared.restart();

        assertThat(get(cached).isCached()).isTrue();
        assertThat(get(unlocked).hasDescriptor()).isFalse();
        assertFails(Errno.EIO, () -> get(writer));
        assertFails(Errno.EIO, () -> get(locked));
        shared.handles.remove(locked.id());
        assertThat(shared.countCells(SharedSlab.Kind.LOCK_HOLDER)).isZero();
    }

    @Test
    void anAdoptedHandleTellsItsFileFromALaterOne() throws IOException {
        Handle handle = shared.handles.add(INODE_ID, Handle.Kind.READING, 1_000, Credentials.OWN);
        shared.restart();
        assertThat(get(handle).mayBeBornAt(1_000)).isTrue();
        assertThat(get(handle).mayBeBornAt(Handle.UNKNOWN_BIRTH)).isTrue();
        assertThat(get(handle).mayBeBornAt(2_000)).isFalse();
    }

    @Test
    void closingWaitsForTheCallThatIsUsingADescriptor() throws IOException {
        Handle handle = add(Handle.Kind.READING);
        Fd descriptor = Fd.memoryFile("file");
        handle.attach(descriptor);
        Attributes seenDuringClose = handle.use(open -> {
            shared.handles.close();
            return open.stat();
        });
        assertThat(seenDuringClose.isRegular()).isTrue();
        assertFails(Errno.EBADF, descriptor::stat);
        assertThat(handle.<Attributes>use(Fd::stat)).isNull();
        assertFails(Errno.EBADF, () -> add(Handle.Kind.READING));
    }

    @Test
    void aDescriptorThatComesTooLateIsClosed() throws IOException {
        Handle handle = add(Handle.Kind.CACHED);
        assertThat(handle.closeIfNoDescriptor()).isTrue();
        Fd late = Fd.memoryFile("late");
        handle.attach(late);
        assertFails(Errno.EBADF, late::stat);
    }
}
