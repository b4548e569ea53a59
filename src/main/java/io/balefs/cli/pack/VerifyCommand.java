package io.balefs.cli.pack;

import io.balefs.cli.common.ExitStatus;
import io.balefs.mount.PathArguments;
import io.balefs.pack.PackNames;
import io.balefs.pack.inspect.Inspection;
import io.balefs.pack.inspect.Verifier;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import java.io.IOException;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Compare a pack with its source, or check a pack on its own. Exits with 1 on drift or damage.")
public final class VerifyCommand implements Callable<Integer> {
    @Parameters(paramLabel = "SOURCE", description = "The dataset's directory, or a pack.")
    String path;

    @Option(names = "--packs", paramLabel = "DIR", description = "The pack (default: SOURCE.balefs).")
    @Nullable
    String packs;

    @Option(names = "--deep", description = "Also check every checksum and compare every byte.")
    boolean deep;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Override
    public Integer call() throws IOException {
        try (PosixSource given = PathArguments.openSource(path, true)) {
            boolean standalone = PackNames.isPack(given);
            try (PosixSource pack = standalone
                            ? null
                            : PathArguments.openPack(packs != null ? packs : PackNames.defaultPath(given.location()));
                    OpenFileCache open = new OpenFileCache()) {
                Verifier verifier = new Verifier(
                        Inspection.openPack(pack == null ? given : pack, open), standalone ? null : given, deep);
                InspectionReport.run("Verifying", verifier).print(json, verifier, summary(verifier, standalone));
                return verifier.passed() ? 0 : ExitStatus.FAILED;
            }
        }
    }

    private String summary(Verifier verifier, boolean standalone) {
        String verdict =
                switch (verifier.verdict()) {
                    case DAMAGED -> "The pack is damaged" + (standalone ? "." : "; balefs pack --full replaces it.");
                    case NOT_FULLY_CHECKED -> "Not everything could be checked.";
                    case DIFFERS_FROM_SOURCE -> "The pack differs from its source; balefs pack updates it.";
                    case GOOD -> standalone ? "The pack is sound." : "The pack matches its source.";
                };
        return verdict
                + (verifier.foundNothing() ? " It holds everything, and can stand alone." : " It cannot stand alone.")
                + (verifier.verdict() == Verifier.Verdict.GOOD && !deep
                        ? " Its data was not read; --deep does that."
                        : "");
    }
}
