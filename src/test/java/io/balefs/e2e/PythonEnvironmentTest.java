package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** A packed environment as the source of a job: a copy of the system's Python, a large library and many packages. */
final class PythonEnvironmentTest {
    /** Imports every package and an extension module, and touches a page in each few MiB of the mapped library. */
    private static final String JOB = """
            shared/env/bin/python -I -B -c '
            import importlib, mmap, sys, _extension.loader
            with open(sys.prefix + "/lib/liblarge.so", "rb") as file:
                library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            print(sum(importlib.import_module(f"p{n}.inner").VALUE for n in range(300)), set(library[::3 << 20]))'""";

    private static final String OUTPUT = "44850 {120}";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeEnvironment() throws IOException {
        rig.buildOnce("server/env", () -> rig.ok("""
                cd server; /usr/bin/python3 -m venv --without-pip --copies env
                head -c 60M /dev/zero | tr '\\0' x >env/lib/liblarge.so
                cd env/lib/python3*/site-packages; mkdir _extension $(seq -f p%g 0 299)
                for n in $(seq 0 299); do : >p$n/__init__.py; echo VALUE = $n >p$n/inner.py; done
                cp $(/usr/bin/python3 -c 'import _ctypes; print(_ctypes.__file__)') _extension
                echo 'from . import _ctypes' >_extension/loader.py"""));
        rig.simulate();
    }

    private Rig.Counts load(String script) throws IOException {
        return rig.load(() -> assertThat(rig.ok(script)).isEqualTo(OUTPUT));
    }

    @Test
    void importingAsksLittleAndTheNextJobReadsNothing() throws IOException {
        Rig.Run pack = rig.sh("balefs-in-process pack shared/env");
        assertThat(pack.out() + pack.err()).contains("--freshness environment", "0 .pyc files for 601 modules");

        Rig.Counts cold = load("balefs run shared/env -- " + JOB);
        Rig.Counts next = load("balefs run shared/env -- " + JOB);
        Rig.Counts raw = load(JOB);

        assertThat(cold.metadataRequests()).isLessThan(raw.metadataRequests() / 20);
        assertThat(cold.bytesRead()).isLessThan(2 * raw.bytesRead());
        assertThat(next.bytesRead()).isLessThan(cold.bytesRead() / 20);
    }

    @Test
    void anOrdinaryUserRunsItsProgramsAndLoadsItsLibraries() throws IOException {
        OrdinaryUser user = new OrdinaryUser(rig);
        rig.ok("balefs-in-process pack shared/env");

        Rig.Run run = user.run("", "balefs run shared/env -- " + JOB);

        assertThat(run.out()).as(run.err()).isEqualTo(OUTPUT);
        assertThat(run.err()).contains("with the pack");
    }

    @Test
    void aFreshnessThatTheUserChoseIsKept() throws IOException {
        rig.ok("balefs-in-process pack shared/env --packs own --freshness auto");
        rig.ok("balefs-in-process pack shared/env --packs own");

        assertThat(rig.json("cat own/manifest.json").required("freshness").asText())
                .isEqualTo("auto");
    }
}
