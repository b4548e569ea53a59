package io.balefs.vfs;

import static io.balefs.vfs.TestDataset.TTL;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.source.SourcePath;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Under {@code environment} freshness, the pack is believed about packages until a package manager changes one. */
final class EnvironmentFreshnessTest {
    private static final String SITE = "lib/python3/site-packages";
    private static final String MODULE = SITE + "/torch/nn/linear.py";
    private static final String STANDARD_MODULE = "lib/python3/json/decoder.py";
    private static final String OWN_MODULE = "src/project/model/layer.py";
    private static final String OTHER_LIBRARY = "lib/pkgconfig/mkl.pc";

    @RegisterExtension
    final TestDataset data = new TestDataset();

    private FakeKernel kernel;

    @BeforeEach
    void packAndMount() throws IOException {
        for (String file : List.of(MODULE, STANDARD_MODULE, OWN_MODULE, OTHER_LIBRARY, "conda-meta/history")) {
            data.write(file, "old");
        }
        data.pack();
        kernel = data.mount(Freshness.ENVIRONMENT);
    }

    private String text(String file) throws IOException {
        return kernel.text(kernel.resolve(file).id());
    }

    private void reinstall(String file) throws IOException {
        Files.delete(data.path(file));
        data.write(file, "newer");
    }

    private void passTtl() throws IOException {
        kernel.pass(data.clock, TTL, 1);
    }

    @Test
    void unchangedPackagesAndTheirMissingNamesCostNoRequest() throws IOException {
        for (int ttl = 0; ttl < 2; ttl++) {
            assertThat(List.of(text(MODULE), text(STANDARD_MODULE))).containsOnly("old");
            assertThat(kernel.resolve(SITE + "/torch/nn/__init__.so").exists()).isFalse();

            assertThat(kernel.source.takeCalls())
                    .anyMatch(call -> call.endsWith("conda-meta"))
                    .anyMatch(call -> call.endsWith("site-packages"))
                    .noneMatch(call -> call.contains("torch") || call.contains("/json"));
            passTtl();
        }
    }

    @ParameterizedTest
    @CsvSource({
        MODULE + "," + SITE + "/torch-2.dist-info/RECORD",
        MODULE + ",conda-meta/torch-2.json",
        OTHER_LIBRARY + "," + SITE + "/mkl-2.dist-info/RECORD",
        STANDARD_MODULE + ",conda-meta/python-3.json"
    })
    void anUpgradeIsSeenWithinTheTtl(String module, String record) throws IOException {
        assertThat(text(module)).isEqualTo("old");

        reinstall(module);
        data.write(record, "");
        passTtl();

        assertThat(text(module)).isEqualTo("newer");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void anUpgradeThatAnEarlierMountHasSeenStillCounts(boolean repack) throws IOException {
        assertThat(text(MODULE)).isEqualTo("old");
        reinstall(MODULE);
        data.write(SITE + "/torch-2.dist-info/RECORD", "");
        passTtl();
        kernel.resolve(SITE + "/torch-2.dist-info");
        data.unmount(kernel);
        if (repack) {
            data.pack();
        }

        kernel = data.mount(Freshness.ENVIRONMENT);

        assertThat(text(MODULE)).isEqualTo("newer");
    }

    @Test
    void whatNoPackageManagerOwnsIsCheckedAsUnderAuto() throws IOException {
        assertThat(text(OWN_MODULE)).isEqualTo("old");

        reinstall(OWN_MODULE);
        passTtl();

        assertThat(text(OWN_MODULE)).isEqualTo("newer");
    }

    @Test
    void withoutCondaOnlySitePackagesIsBelieved() throws IOException {
        assertThat(text(STANDARD_MODULE)).isEqualTo("old");

        data.remove("source/conda-meta");
        reinstall(STANDARD_MODULE);
        passTtl();

        assertThat(text(STANDARD_MODULE)).isEqualTo("newer");
    }

    @Test
    void aRefreshShowsAnEditByHand() throws IOException {
        assertThat(text(MODULE)).isEqualTo("old");

        reinstall(MODULE);
        kernel.mount().vfs().refresh(SourcePath.ROOT);

        assertThat(text(MODULE)).isEqualTo("newer");
    }
}
