package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Real mounts of a directory that holds packed datasets. */
final class OverlapTest {
    private static final int FILES = 2000;

    @RegisterExtension
    final Rig rig = new Rig();

    private List<String> names;

    @BeforeEach
    void packTwoDatasets() throws IOException {
        names = rig.images("all/group/set", FILES, 4000);
        Files.write(rig.path("list"), names);
        rig.ok("""
                mkdir all/small; echo one >all/small/a; echo two >all/small/b; cp -a all copy
                balefs-in-process pack all/group/set; balefs-in-process pack all/small --pack-dir store
                """);
    }

    @Test
    void aMountInPlaceUsesAndFillsThePacksThatItCoversAcrossARestart() throws IOException {
        String output = rig.ok("""
                balefs mount all all --pack-dir store >/dev/null
                exec 3<all/small/a
                balefs restart all >/dev/null
                python3 -c 'import time
                for name in open("list").read().split():
                    assert open("all/group/set/" + name, "rb").read() == open("copy/group/set/" + name, "rb").read()
                    time.sleep(0.0003)'
                cat <&3; exec 3<&-
                balefs-in-process status all --json >status.json; balefs-in-process unmount all >/dev/null
                """);

        assertThat(output).isEqualTo("one");
        var status = rig.json("cat status.json");
        assertThat(status.requiredAt("/source_load/calls/open").asLong()).isLessThan(40);
        assertThat(status.requiredAt("/served/files_filled").asLong()).isGreaterThan(FILES / 4);
        assertThat(status.requiredAt("/warnings")).isEmpty();
    }

    @Test
    void aWritableMountReadsFromPacksBelowAndShowsItsOwnWrites() throws IOException {
        rig.ok("balefs mount all mnt --writable --pack-dir store");
        rig.epoch("mnt/group/set", "copy/group/set", names);
        assertThat(rig.figure("/source_load/calls/open")).isLessThan(40);

        assertThat(rig.ok("""
                        cat mnt/small/a; echo ONE 1<>mnt/small/a; mv mnt/small/b mnt/small/c; cat mnt/small/*
                        balefs-in-process unmount mnt >/dev/null
                        balefs mount all mnt --pack-dir store --freshness frozen >/dev/null; cat mnt/small/*
                        """)).endsWith("one\nONE\ntwo\nONE\ntwo");
        assertThat(rig.warnings()).isEmpty();
    }
}
