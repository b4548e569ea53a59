package io.balefs.index;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class ChangeLogTest {
    private static final long INODE = 42;
    private static final long SUBDIRECTORY = ChangeLog.directoryKey(ChangeLog.ROOT, Name.of("train"));

    private final Warnings warnings = new Warnings();

    @TempDir
    Path directory;

    private ChangeLog open() throws IOException {
        return ChangeLog.open(
                ChangeLog.Files.open(suffix -> Fd.open(directory + "/log" + suffix, Fd.O_RDWR | Fd.O_CREAT)), warnings);
    }

    private Path records() {
        return directory.resolve("log" + ChangeLog.RECORDS_SUFFIX);
    }

    private static Attributes version(int ctimeNanos) {
        return Attributes.builder().inode(INODE).ctime(0, ctimeNanos).build();
    }

    @Test
    void aLaterMountFindsEachKindOfChangeInOneRecord() throws IOException {
        ChangeLog.Refresh refresh;
        try (ChangeLog log = open()) {
            log.putEdit(INODE, ChangeLog.UNDER_WAY);
            log.putEdit(INODE, 100);
            log.putChangedDirectory(SUBDIRECTORY);
            refresh = log.putRefresh(SUBDIRECTORY, 7);
        }
        assertThat(records()).hasSize(3 * 32);
        try (ChangeLog log = open()) {
            assertThat(log.outdates(version(99))).isTrue();
            assertThat(log.outdates(version(100))).isFalse();
            assertThat(log.isChangedDirectory(SUBDIRECTORY)).isTrue();
            assertThat(log.refreshOf(SUBDIRECTORY)).isEqualTo(refresh);
            assertThat(log.refreshOf(ChangeLog.ROOT)).isNull();
        }
    }

    @Test
    void ofTwoMountsEditsTheLaterVersionCounts() throws IOException {
        try (ChangeLog first = open();
                ChangeLog second = open()) {
            first.putEdit(INODE, 200);
            second.putEdit(INODE, 100);
        }
        try (ChangeLog log = open()) {
            assertThat(log.outdates(version(199))).isTrue();
        }
    }

    @Test
    void seeingAVersionDoesNotEndAChangeThatIsUnderWay() throws IOException {
        try (ChangeLog log = open()) {
            log.putEdit(INODE, ChangeLog.UNDER_WAY);
            log.putCurrentVersion(version(100));
            assertThat(log.outdates(version(100))).isTrue();
        }
    }

    @Test
    void startingOverLeavesARefreshOfTheWholeSource() throws IOException {
        try (ChangeLog log = open()) {
            log.putEdit(INODE, ChangeLog.UNDER_WAY);
            log.putChangedDirectory(SUBDIRECTORY);
            log.startOver();
            assertThat(log.outdates(version(100))).isTrue();
            assertThat(log.isChangedDirectory(SUBDIRECTORY)).isFalse();
        }
        assertThat(records()).isEmptyFile();
        try (ChangeLog log = open()) {
            assertThat(log.refreshOf(ChangeLog.ROOT)).isNotNull();
        }
    }

    @Test
    void aDamagedRecordCountsAsARefreshOfTheWholeSource() throws IOException {
        Files.write(records(), new byte[32]);
        try (ChangeLog log = open()) {
            assertThat(log.refreshOf(ChangeLog.ROOT)).isNotNull();
        }
        assertThat(warnings.latest()).map(Warnings.Warning::kind).containsExactly("cache_damaged");
    }

    @Test
    void aChangeAfterClosingWarnsAndSparesTheFileThatReusesTheDescriptor() throws IOException {
        ChangeLog log = open();
        log.close();
        try (Fd first = Fd.open(directory + "/first", Fd.O_RDWR | Fd.O_CREAT);
                Fd second = Fd.open(directory + "/second", Fd.O_RDWR | Fd.O_CREAT)) {
            log.putEdit(INODE, 100);
            log.close();
            assertThat(first.stat().size()).isZero();
            assertThat(second.stat().size()).isZero();
        }
        assertThat(warnings.latest()).map(Warnings.Warning::kind).contains("change_unrecorded");
    }
}
