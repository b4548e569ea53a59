package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.mount.MountOption;
import io.balefs.pack.PackEntry;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.Name;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalLong;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** An id that the kernel holds resolves for as long as its file is unchanged. */
final class HeldIdsTest {
    private static final int LARGE_BYTES = 3 * PackEntry.MAX_SMALL_BYTES;

    @RegisterExtension
    final TestDataset data = new TestDataset();

    @Test
    void aNewPackKeepsTheIdsOfUnchangedFilesAndTheyOutlastPruning() throws IOException {
        data.write("d/kept", "kept");
        data.write("d/changing", "0");
        data.pack();
        FakeKernel kernel = data.mount(Freshness.AUTO);
        long kept = kernel.find("d/kept").id();
        long changing = kernel.find("d/changing").id();
        for (int night = 1; night <= 10; night++) {
            data.write("d/changing", "" + night);
            data.pack();
            data.prune();
            kernel.mount().vfs().switchToNewPack();
        }
        kernel.source.takeCalls();
        assertThat(kernel.text(kept)).isEqualTo("kept");
        assertThat(kernel.source.takeCalls()).doesNotContain("OPEN d/kept");
        assertThat(kernel.find("d/kept").id()).isEqualTo(kept);
        assertThat(kernel.find("d/changing").id()).isNotEqualTo(changing);
        assertThat(kernel.text("d/changing")).isEqualTo("10");
    }

    @ParameterizedTest
    @ValueSource(strings = {"source.balefs", "cache", "source.balefs cache"})
    void idsOutlastACrashAndTheLossOf(String lost) throws IOException {
        data.write("a/b/packed", "packed");
        data.pack();
        data.write("c/unpacked", "unpacked");
        FakeKernel kernel = data.mount(Freshness.AUTO);
        long directory = kernel.find("a/b").id();
        long packed = kernel.find("a/b/packed").id();
        long unpacked = kernel.find("c/unpacked").id();
        kernel.crash(() -> {
            for (String name : ByteStrings.split(lost, ' ')) {
                data.remove(name);
            }
        });
        assertThat(kernel.text(packed)).isEqualTo("packed");
        assertThat(kernel.text(unpacked)).isEqualTo("unpacked");
        assertThat(kernel.list(directory, 10)).containsOnlyKeys(".", "..", "packed");
        assertThat(kernel.find("a/b").id()).isEqualTo(directory);
        assertThat(kernel.find("a/b/packed").id()).isEqualTo(packed);
        assertThat(kernel.find("c/unpacked").id()).isEqualTo(unpacked);
    }

    @Test
    void changesReachTheKernelUnderADirectorysOldIdAfterTheIndexIsLost() throws IOException {
        data.write("d/file", "old");
        FakeKernel kernel = data.mount(Freshness.FROZEN);
        long directory = kernel.find("d").id();
        kernel.find("d/file");
        kernel.mount().index().moveToMemory("a test");
        kernel.crash(() -> {});
        data.write("d/file", "new");
        kernel.mount().vfs().refresh(SourcePath.of("d/file"));
        assertThat(kernel.droppedNames).contains("file");
        kernel.droppedNames.clear();
        kernel.mount().vfs().refresh(SourcePath.ROOT);
        assertThat(kernel.droppedNames).containsExactly("file");
        assertThat(kernel.droppedPages).contains(directory);
    }

    @Test
    void aFileThatWasOpenedJustAfterItWasWrittenOutlastsLaterLookupsAndACrash() throws IOException {
        data.clock.stopRunningAhead();
        data.write("new", "just written");
        FakeKernel kernel = data.mount(Freshness.AUTO);
        long opened = kernel.find("new").id();
        assertThat(kernel.find("new").id())
                .as("its timestamps do not tell its versions apart yet")
                .isNotEqualTo(opened);
        kernel.crash(() -> {});
        assertThat(kernel.text(opened)).isEqualTo("just written");
    }

    @Test
    void aLargeFileThatWasOpenedJustAfterItWasWrittenIsCachedOnceItHasSettled() throws IOException {
        data.clock.stopRunningAhead();
        Files.write(data.path("weights"), new byte[LARGE_BYTES]);
        FakeKernel kernel = data.mount(Freshness.AUTO);
        long opened = kernel.find("weights").id();
        data.clock.runAhead();
        kernel.mount().vfs().newWarmJob(true, 0).run(List.of("weights"));
        kernel.source.takeCalls();
        assertThat(kernel.read(opened, LARGE_BYTES / 2, 4096)).hasSize(4096);
        assertThat(kernel.source.takeCalls()).doesNotContain("READ weights");
    }

    @ParameterizedTest
    @ValueSource(ints = {100, 300_000, LARGE_BYTES})
    void aChangeOfCtimeAloneFailsNoReader(int size) throws IOException {
        byte[] content = new byte[size];
        new Random(size).nextBytes(content);
        Files.write(data.path("file"), content);
        FakeKernel kernel = data.mount(Freshness.FROZEN);
        Entry opened = kernel.find("file");
        TestDataset.tick();
        Files.createLink(data.beside("snapshot"), data.path("file"));
        Files.setAttribute(data.path("file"), "unix:mode", 0640);
        kernel.source.takeCalls();
        assertThat(kernel.readAll(opened.id(), 1 << 17)).isEqualTo(content);
        if (size < LARGE_BYTES) {
            assertThat(kernel.source.takeCalls()).containsOnlyOnce("OPEN file");
        }
        assertThat(kernel.droppedNames).contains("file");
        Entry reopened = kernel.find("file");
        assertThat(reopened.id()).isNotEqualTo(opened.id());
        assertThat(reopened.attributes().links()).isEqualTo(2);
    }

    @Test
    void aLargeFileThatIsRenamedWhileItIsReadIsReadToItsEnd() throws IOException {
        byte[] content = new byte[3 * LARGE_BYTES];
        new Random(1).nextBytes(content);
        Files.write(data.path("weights"), content);
        FakeKernel kernel = data.mount(Freshness.FROZEN);
        long opened = kernel.find("weights").id();
        kernel.read(opened, 0, 4096);
        TestDataset.tick();
        Files.move(data.path("weights"), data.path("weights.old"));
        data.write("weights", "new");
        assertThat(Arrays.mismatch(kernel.readAll(opened, 1 << 20), content)).isEqualTo(-1);
        assertThat(kernel.text("weights")).isEqualTo("new");
    }

    @Test
    void anotherFileWithTheSameSizeAndMtimeIsNotTakenForTheOneThatIsOpen() throws IOException {
        data.write("file", "first");
        data.write("other", "other");
        Files.setLastModifiedTime(data.path("other"), Files.getLastModifiedTime(data.path("file")));
        FakeKernel kernel = data.mount(Freshness.AUTO);
        long opened = kernel.find("file").id();
        Files.move(data.path("other"), data.path("file"), StandardCopyOption.ATOMIC_MOVE);
        assertThatThrownBy(() -> kernel.text(opened)).hasMessageContaining("Stale");
        assertThat(kernel.text("file")).isEqualTo("other");
    }

    @Test
    void aFileThatTakesOverTheInodeNumberIsNotTakenForTheOneThatIsOpen() throws IOException {
        data.write("file", "first");
        FileTime mtime = Files.getLastModifiedTime(data.path("file"));
        FakeKernel kernel = data.mount(Freshness.AUTO);
        long opened = kernel.find("file").id();
        Files.delete(data.path("file"));
        data.write("file", "other");
        Files.setLastModifiedTime(data.path("file"), mtime);
        assertThatThrownBy(() -> kernel.text(opened)).hasMessageContaining("Stale");
        assertThat(kernel.text("file")).isEqualTo("other");
    }

    @Test
    void theKernelNeverGetsANewVersionsAclForAnOldVersionsMode() throws IOException {
        data.write("file", "text");
        FakeKernel kernel = data.mount(
                InProcessMount.settings(Freshness.AUTO, TestDataset.TTL, 0).with(MountOption.ALLOW_OTHER, "true"),
                OptionalLong.empty());
        long listed = kernel.find("file").id();
        TestDataset.tick();
        Files.setAttribute(data.path("file"), "unix:mode", 0600);
        Name acl = Name.of(Acl.POSIX);
        assertThatThrownBy(() -> kernel.vfs().getxattr(listed, acl)).hasMessageContaining("Stale");
        assertThat(kernel.text(listed)).isEqualTo("text");
        assertThatThrownBy(() -> kernel.vfs().getxattr(listed, acl)).hasMessageContaining("Stale");
        assertThatThrownBy(() -> kernel.vfs().getxattr(kernel.find("file").id(), acl))
                .hasMessageContaining("No data");
    }

    @Test
    void aListingThatARefreshOvertakesGivesTheKernelNoNameToKeep() throws IOException {
        data.writeFiles("d", 3);
        data.pack();
        FakeKernel kernel = data.mount(Freshness.FROZEN);
        List<Long> ttls = new ArrayList<>();
        kernel.vfs().readdir(kernel.find("d").id(), 0, true, new DirectorySink() {
            @Override
            public boolean fits(Name name) {
                return true;
            }

            @Override
            public void add(Name name, long cookie, int type, long inode, Entry entry) throws IOException {
                if (entry != null && ttls.isEmpty()) {
                    kernel.mount().vfs().refresh(SourcePath.ROOT);
                }
                if (entry != null) {
                    ttls.add(entry.nameTtlNanos());
                }
            }
        });
        assertThat(ttls).containsExactly(Entry.FOREVER, 0L, 0L);
    }

    @Test
    void aProcessBelowADirectoryThatCameBackFollowsARefresh() throws IOException {
        data.write("d/e/file", "old");
        FakeKernel kernel = data.mount(Freshness.FROZEN);
        long standingIn = kernel.find("d/e").id();
        assertThat(kernel.text("d/e/file")).isEqualTo("old");
        kernel.source.fail(Call.STAT, "d", Errno.ENOENT);
        assertThat(kernel.mount().vfs().refresh(SourcePath.of("d"))).isFalse();
        data.write("d/e/file", "new");
        assertThat(kernel.mount().vfs().refresh(SourcePath.of("d"))).isTrue();
        assertThat(kernel.text(kernel.lookup(standingIn, "file").id())).isEqualTo("new");
    }

    @Test
    void theTableHoldsWhatTheKernelHoldsAndNoMore() throws IOException {
        List<String> files = data.writeFiles("d", 300);
        data.pack();
        FakeKernel kernel = data.mount(InProcessMount.settings(Freshness.AUTO, TestDataset.TTL, 0), OptionalLong.of(0));
        kernel.list(kernel.find("d").id(), 100);
        kernel.crash(() -> {});
        for (String file : files) {
            kernel.find(file);
        }
        assertThat(kernel.vfs().heldInodes()).isEqualTo(kernel.heldInodes()).isEqualTo(301);
        kernel.forgetAll();
        assertThat(kernel.vfs().heldInodes()).isZero();
    }
}
