package io.balefs.vfs;

import static io.balefs.vfs.TestDataset.TTL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.balefs.mount.MountOption;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.Await;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Leases, the sweep and sampled freshness under jobs that outlast the TTL. Time is the fake clock's. */
final class LongJobsTest {
    private static final int FILES = 1000;
    private static final int STEPS_PER_TTL = 30;

    @RegisterExtension
    final TestDataset data = new TestDataset();

    private FakeKernel kernel;
    private List<String> files;

    private void mount(Freshness freshness, int checkRate) throws IOException {
        kernel = data.mount(
                InProcessMount.settings(freshness, TTL, checkRate).with(MountOption.FETCH_AHEAD, "0"),
                OptionalLong.empty());
    }

    private void startJob(Freshness freshness, int checkRate) throws IOException {
        files = data.writeFiles("d", FILES);
        data.pack();
        mount(freshness, checkRate);
        epoch();
        epochs(1);
    }

    private void startJobOnFolders(Freshness freshness) throws IOException {
        files = new ArrayList<>();
        for (int sample = 0; sample < FILES; sample++) {
            files.addAll(data.writeFiles("part" + sample % 4 + "/sample" + sample, 2));
        }
        data.pack();
        mount(freshness, 50);
        epoch();
    }

    /** Resolves every file, and returns how many lookups reached the mount. */
    private long epoch() throws IOException {
        long before = kernel.lookupRequests();
        for (String file : files) {
            kernel.resolve(file);
        }
        return kernel.lookupRequests() - before;
    }

    /** Runs epochs that each come a TTL after the one before, and returns the lookups of the last. */
    private long epochs(int count) throws IOException {
        long lookups = 0;
        for (int i = 0; i < count; i++) {
            kernel.pass(data.clock, TTL, STEPS_PER_TTL);
            lookups = epoch();
        }
        return lookups;
    }

    private String leasedFile() throws IOException {
        for (String file : files.subList(files.size() - 100, files.size())) {
            if (kernel.resolve(file).isLeased()) {
                return file;
            }
        }
        throw new AssertionError("no name is on lease");
    }

    private void replace(String file, String text) throws IOException {
        TestDataset.tick();
        Files.move(Files.writeString(data.beside("new"), text), data.path(file), StandardCopyOption.ATOMIC_MOVE);
    }

    private String text(String file) throws IOException {
        return kernel.text(kernel.resolve(file).id());
    }

    @Test
    void aSteadyEpochLooksUpOnlyTheDirectoryAndTheProbes() throws IOException {
        startJob(Freshness.AUTO, 0);
        kernel.source.takeCalls();

        assertThat(epochs(14)).isBetween(2L, FILES / 50L);
        assertThat(kernel.source.takeCalls()).hasSizeLessThan(14 * 4).noneMatch(call -> call.contains("d/f"));
    }

    @ParameterizedTest
    @EnumSource(names = {"STRICT", "FROZEN"})
    void otherModesGiveNoLeases(Freshness freshness) throws IOException {
        startJob(freshness, 0);
        assertThat(kernel.names.leased()).isZero();
    }

    @Test
    void aPersonAtAShellGetsNoLeases() throws IOException {
        files = data.writeFiles("d", 100);
        mount(Freshness.AUTO, 50);
        assertThat(epochs(3)).isEqualTo(101);
    }

    @Test
    void afterTheJobLeasesEndAndTheSourceIsLeftAlone() throws IOException {
        startJob(Freshness.AUTO, 50);
        kernel.pass(data.clock, TTL.multipliedBy(12), 12 * STEPS_PER_TTL);
        kernel.source.takeCalls();

        kernel.pass(data.clock, TTL.multipliedBy(3), STEPS_PER_TTL);

        assertThat(kernel.names.leased()).isZero();
        assertThat(kernel.source.takeCalls()).isEmpty();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aReplacedFileIsSeenWithinTheTtlFromInsideItsDirectory(boolean crash) throws IOException {
        startJob(Freshness.AUTO, 0);
        String file = leasedFile();
        long directory = kernel.resolve("d").id();
        replace(file, "new");
        if (crash) {
            kernel.crash(() -> {});
        }

        kernel.pass(data.clock, TTL, STEPS_PER_TTL);

        assertThat(kernel.text(kernel.resolve(directory, file.substring(2)).id()))
                .isEqualTo("new");
    }

    @Test
    void aPathLeadsToTheNewFileAtOnceAfterALongOutage() throws IOException {
        startJob(Freshness.AUTO, 0);
        String file = leasedFile();
        kernel.crash(() -> {
            replace(file, "new");
            data.clock.advance(TTL.multipliedBy(5));
        });
        assertThat(text(file)).isEqualTo("new");
    }

    @Test
    void aRefreshEndsLeasesBeforeItReturns() throws IOException {
        startJob(Freshness.AUTO, 0);
        String file = leasedFile();
        data.write(file, "edited");
        kernel.mount().vfs().refresh(SourcePath.ROOT);
        assertThat(text(file)).isEqualTo("edited");
    }

    @Test
    void leasesEndWhenTheirCheckFails() throws IOException {
        startJob(Freshness.AUTO, 0);
        kernel.source.failAll(Errno.EACCES);
        kernel.pass(data.clock, TTL, 10 * STEPS_PER_TTL);
        assertThat(kernel.names.leased()).isZero();
    }

    @Test
    void theSweepFindsAnEditInPlaceWithinTheRotationThatItReports() throws IOException {
        startJob(Freshness.AUTO, 12);
        Await.until("the sweep has counted the files", () -> {
            kernel.awaitBackgroundWork();
            return kernel.mount().vfs().sweep().stats().entries() > FILES;
        });
        double rotationSeconds = kernel.mount().vfs().sweep().stats().rotationSeconds();
        assertThat(rotationSeconds).isBetween(FILES / 4.0, FILES / 4.0 + 1);
        String file = leasedFile();
        data.write(file, "edited");

        epochs((int) Math.ceil(rotationSeconds / TTL.toSeconds()));

        assertThat(text(file)).isEqualTo("edited");
    }

    @Test
    void aLaterMountContinuesTheRotation() throws IOException {
        startJob(Freshness.AUTO, 6);
        Set<String> first = sweptDuringAnEpoch();
        data.unmount(kernel);
        mount(Freshness.AUTO, 6);
        epoch();

        Set<String> second = sweptDuringAnEpoch();

        assertThat(first).hasSizeGreaterThan(50);
        assertThat(second).hasSizeGreaterThan(50).doesNotContainAnyElementsOf(first);
    }

    private Set<String> sweptDuringAnEpoch() throws IOException {
        kernel.source.takeCalls();
        kernel.pass(data.clock, TTL, STEPS_PER_TTL);
        Set<String> checked = new HashSet<>(kernel.source.takeCalls());
        checked.removeIf(call -> !call.startsWith(Call.STAT + " d/f"));
        return checked;
    }

    @Test
    void theSweepSlowsDownWithTheServer() throws IOException {
        startJob(Freshness.AUTO, 12);
        int onAFastServer = sweptDuringAnEpoch().size();
        double fastRotationSeconds = kernel.mount().vfs().sweep().stats().rotationSeconds();
        epoch();
        kernel.source.duringEachCall(() -> data.clock.advance(Duration.ofMillis(100)));

        assertThat(sweptDuringAnEpoch()).hasSizeBetween(1, onAFastServer / 10);
        assertThat(kernel.mount().vfs().sweep().stats().rotationSeconds()).isGreaterThan(2 * fastRotationSeconds);
    }

    @Test
    void autoChecksEveryFolderOnceAndSampledChecksFew() throws IOException {
        startJobOnFolders(Freshness.AUTO);
        assertThat(checksOfFolders()).isEqualTo(FILES);
        data.unmount(kernel);

        mount(Freshness.SAMPLED, 50);
        epoch();
        assertThat(checksOfFolders()).isLessThan(FILES / 5);
        assertThat(epochs(2)).isLessThan(FILES / 10);
    }

    private long checksOfFolders() {
        return kernel.source.takeCalls().stream()
                .filter(call -> call.matches(".* part\\d/sample\\d+"))
                .count();
    }

    @Test
    void sampledChecksAFolderBeforeItReportsAMiss() throws IOException {
        startJobOnFolders(Freshness.SAMPLED);
        data.write("part3/sample999/added", "new");
        assertThat(text("part3/sample999/added")).isEqualTo("new");
    }

    @Test
    void sampledChecksEveryFolderForAPersonAtAShell() throws IOException {
        startJobOnFolders(Freshness.SAMPLED);
        replace("part3/sample999/f0", "new");
        data.unmount(kernel);
        mount(Freshness.SAMPLED, 0);
        assertThat(text("part3/sample999/f0")).isEqualTo("new");
    }

    @Test
    void changesThatSampledFindsMakeItCheckEveryFolder() throws IOException {
        startJobOnFolders(Freshness.SAMPLED);
        String file = leasedFile();
        replace(file, "new");
        for (int sample = 500; sample < 512; sample += 4) {
            data.write("part0/sample" + sample + "/added", "");
        }

        for (int sample = 500; sample < 512; sample += 4) {
            Entry added = kernel.resolve("part0/sample" + sample + "/added");
            assertThat(added.exists()).isTrue();
        }
        kernel.awaitBackgroundWork();

        assertThat(text(file)).isEqualTo("new");
        assertThat(kernel.mount().warnings()).contains("source_changed");
    }

    @Test
    void aFolderThatSampledFindsRemovedStaysRemoved() throws IOException {
        startJobOnFolders(Freshness.SAMPLED);
        TestDataset.tick();
        data.remove("source/part3/sample999");

        assertThatExceptionOfType(ErrnoException.class).isThrownBy(() -> kernel.resolve("part3/sample999/absent"));

        assertThat(kernel.find("part3/sample999").exists()).isFalse();
        assertThat(kernel.mount().warnings()).doesNotContain("source_changed");
    }

    @Test
    void aFileThatWasEditedInPlaceIsNotLeasedAgain() throws IOException {
        startJob(Freshness.AUTO, 300);
        String file = leasedFile();
        data.write(file, "edited");
        epochs(2);
        assertThat(text(file)).isEqualTo("edited");

        Await.until("the directory's names are leased again", () -> epochs(1) < FILES / 10);

        assertThat(kernel.resolve(file).isLeased()).isFalse();
    }

    @Test
    void aJobThatReadsInBurstsLeavesTheSweepItsChecks() throws IOException {
        files = new ArrayList<>();
        for (int folder = 0; folder < 400; folder++) {
            files.addAll(data.writeFiles("d" + folder, 10));
        }
        data.pack();
        mount(Freshness.AUTO, 50);
        for (int batch = 0; batch < 20; batch++) {
            for (String file : files.subList(200 * batch, 200 * batch + 200)) {
                kernel.resolve(file);
            }
            kernel.pass(data.clock, Duration.ofSeconds(2), 8);
        }
        assertThat(kernel.mount().vfs().sweep().stats().checks()).isGreaterThan(350);
    }
}
