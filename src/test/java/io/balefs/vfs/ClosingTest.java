package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.pack.PackEntry;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.util.Await;
import io.balefs.util.Threads;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** A daemon goes on after it has closed a mount, so closing must end whatever the mount has started. */
final class ClosingTest {
    @RegisterExtension
    final TestDataset data = new TestDataset();

    private static List<Thread> threadsOfMounts() {
        return Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> thread.getName().matches("balefs-(tidy|pack|check|invalidate).*"))
                .toList();
    }

    /** The files in the scratch directory that this process has open. */
    private List<Path> openFiles() throws IOException {
        List<Path> files = new ArrayList<>();
        try (Stream<Path> descriptors = Files.list(Path.of("/proc/self/fd"))) {
            for (Path descriptor : descriptors.toList()) {
                try {
                    files.add(Files.readSymbolicLink(descriptor));
                } catch (NoSuchFileException e) {
                    // Another thread has closed the descriptor meanwhile.
                }
            }
        }
        return files.stream().filter(file -> file.startsWith(data.beside(""))).toList();
    }

    @Test
    void noThreadAndNoDescriptorIsLeft() throws IOException {
        data.write("d/packed", "packed");
        data.pack();
        List<String> unpacked = data.writeFiles("e", 100);
        Files.write(data.path("large"), new byte[PackEntry.MAX_SMALL_BYTES + 1]);
        List<Thread> threadsBefore = threadsOfMounts();
        List<Path> filesBefore = openFiles();
        FakeKernel kernel =
                data.mount(InProcessMount.settings(Freshness.AUTO, TestDataset.TTL, 50), OptionalLong.empty());
        kernel.text("d/packed");
        kernel.read(kernel.find("large").id(), 0, 4096);
        for (String file : unpacked.subList(0, 99)) {
            kernel.text(file);
        }
        kernel.find(unpacked.get(99));
        assertThat(openFiles()).contains(data.path("large"));
        data.unmount(kernel);
        assertThat(threadsOfMounts()).isSubsetOf(threadsBefore);
        assertThat(openFiles()).isEqualTo(filesBefore);
    }

    @Test
    void aWarmJobThatIsStuckOnTheSourceReturnsWithAFailure() throws IOException {
        data.writeFiles("d", 3);
        FakeKernel kernel = data.mount(Freshness.AUTO);
        FakeSource.Gate stall = kernel.source.hold(Call.LIST, "d");
        WarmJob job = kernel.mount().vfs().newWarmJob(true, 0);
        Future<WarmJob.Progress> result = TestDataset.inBackground(() -> {
            job.run(List.of("d"));
            return job.progress();
        });
        stall.awaitCall();
        try {
            kernel.mount().vfs().close();
            Await.until("the job returns", result::isDone);
        } finally {
            stall.open();
        }
        assertThat(Threads.await(result).errors()).containsExactly("the mount was closed");
    }

    @Test
    void aWarmJobOfAClosedMountAsksTheSourceNothing() throws IOException {
        data.writeFiles("d", 3);
        FakeKernel kernel = data.mount(Freshness.AUTO);
        kernel.mount().vfs().close();
        kernel.source.takeCalls();
        WarmJob job = kernel.mount().vfs().newWarmJob(true, 0);
        job.run(List.of("d"));
        assertThat(job.progress().failedFiles()).isOne();
        assertThat(kernel.source.takeCalls()).isEmpty();
    }
}
