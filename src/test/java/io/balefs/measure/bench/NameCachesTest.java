package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.sys.MountEntry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What is dropped before a cold trial, and what the report says of it, for each type of filesystem. */
class NameCachesTest {
    private static final MountEntry LUSTRE = mount("lustre", "10.0.0.1@o2ib:/scratch/projects");
    private static final MountEntry NFS = mount("nfs4", "server:/export");

    @TempDir
    Path root;

    private Path dropCaches;

    private static MountEntry mount(String type, String source) {
        return new MountEntry("0:1", "/", "/" + type, type, source, "rw");
    }

    private Path control(String path) throws IOException {
        Files.createDirectories(root.resolve(path).getParent());
        return Files.createFile(root.resolve(path));
    }

    @BeforeEach
    void makeKernelControl() throws IOException {
        dropCaches = control("proc/sys/vm/drop_caches");
    }

    @Test
    void onLustreOnlyThatFilesystemsLocksAreCleared() throws IOException {
        String namespaces = "sys/fs/lustre/ldlm/namespaces/";
        Path metadata = control(namespaces + "scratch-MDT0000-mdc-ffff9dadfbc6e800/lru_size");
        Path data = control(namespaces + "scratch-OST001a-osc-ffff9dadfbc6e800/lru_size");
        Path other = control(namespaces + "scratch2-MDT0000-mdc-ffff9dadfbc6e000/lru_size");

        assertThat(new NameCaches(root.toString()).drop(LUSTRE)).contains("Lustre locks");
        assertThat(metadata).hasContent("clear");
        assertThat(data).hasContent("clear");
        assertThat(other).isEmptyFile();
        assertThat(dropCaches).isEmptyFile();
    }

    @Test
    void theKernelsCachesAreDroppedOnlyOnANodeWithoutLustre() throws IOException {
        Path lock = control("sys/fs/lustre/ldlm/namespaces/scratch-MDT0000-mdc-ffff9dadfbc6e800/lru_size");
        assertThat(new NameCaches(root.toString()).drop(NFS)).startsWith("Not dropped");
        assertThat(dropCaches).isEmptyFile();
        Files.delete(lock);
        Files.delete(lock.getParent());
        new NameCaches(root.toString()).drop(NFS);
        assertThat(dropCaches).hasContent("2");
    }

    @Test
    void lustreLocksThatCannotBeFoundAreAnError() {
        assertThatThrownBy(() -> new NameCaches(root.toString()).drop(LUSTRE)).hasMessageContaining("ldlm/namespaces");
        assertThat(dropCaches).isEmptyFile();
    }

    @Test
    void aCacheThatStaysIsNotClaimedToBeDropped() {
        assertThat(CacheDropper.describePages(mount("gpfs", "fs1")))
                .contains("pagepool")
                .doesNotContain("were dropped");
        assertThat(CacheDropper.describePages(NFS)).contains("were dropped");
        assertThat(MetadataReport.cacheDoubt("lustre")).contains("Lustre answers stat", "--drop-caches");
        assertThat(MetadataReport.cacheDoubt("nfs4")).isEmpty();
    }
}
