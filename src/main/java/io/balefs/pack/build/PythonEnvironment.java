package io.balefs.pack.build;

import io.balefs.pack.PackEntry;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;

/** Recognizes a conda environment or a virtual environment by what the packer has found, without asking the source. */
final class PythonEnvironment {
    /** The freshness that the pack of an environment records, unless the user has chosen one. */
    static final String FRESHNESS = "environment";

    static final String NOTE = "This is a Python environment, so mounts will use --freshness environment. They see what"
            + " conda and pip change, but may miss an edit by hand until you pack again. --freshness auto turns that off.";

    private static final List<Name> MARKERS = List.of(Name.of("conda-meta"), Name.of("pyvenv.cfg"));

    private PythonEnvironment() {}

    static boolean isRootOf(EntryTable entries) throws IOException {
        for (Name marker : MARKERS) {
            if (entries.find(PackEntry.ROOT_DIRECTORY, marker) != null) {
                return true;
            }
        }
        return false;
    }

    /** Advice for an environment whose modules were installed without bytecode, as uv does by default; otherwise nothing. */
    static List<String> adviceOnBytecode(MemberTable members) throws IOException {
        LongAdder modules = new LongAdder();
        LongAdder compiled = new LongAdder();
        members.forEach(member -> {
            if (member instanceof Member.Leaf) {
                String name = member.path().name().toString();
                modules.add(name.endsWith(".py") ? 1 : 0);
                compiled.add(name.endsWith(".pyc") ? 1 : 0);
            }
        });
        return 2 * compiled.sum() >= modules.sum()
                ? List.of()
                : List.of("There are " + HumanFormat.count(compiled.sum(), ".pyc file", ".pyc files") + " for "
                        + HumanFormat.count(modules.sum(), "module", "modules")
                        + ". Python cannot save any on a read-only mount, and would compile in every job."
                        + " Run the environment's python -m compileall on its lib directory, and pack again.");
    }
}
