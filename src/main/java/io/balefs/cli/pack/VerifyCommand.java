package io.balefs.cli.pack;

import io.balefs.cli.common.ExitStatus;
import io.balefs.mount.PathArguments;
import io.balefs.pack.PackNames;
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
            boolean alone = PackNames.isPack(given);
            try (PosixSource pack = alone
                            ? null
                            : PathArguments.openPack(packs != null ? packs : PackNames.defaultPath(given.location()));
                    OpenFileCache open = new OpenFileCache()) {
                Verifier verifier = new Verifier(
                        InspectionReport.reader(pack == null ? given : pack, open), alone ? null : given, deep);
                InspectionReport report = InspectionReport.of("Verifying", verifier, verifier::run);
                boolean current =
                        report.added() + report.removed() + report.changed() + report.damaged() + report.failed() == 0;
                String state = report.damaged() > 0
                        ? "The pack is damaged" + (alone ? "." : "; balefs pack --full replaces it.")
                        : report.failed() > 0
                                ? "Not everything could be checked."
                                : !current
                                        ? "The pack differs from its source; balefs pack updates it."
                                        : alone ? "The pack is sound." : "The pack matches its source.";
                report.print(
                        json,
                        verifier,
                        state
                                + (report.standsAlone()
                                        ? " It holds everything, and can stand alone."
                                        : " It cannot stand alone.")
                                + (current && !deep ? " Its data was not read; --deep does that." : ""));
                return current && (!alone || report.standsAlone()) ? 0 : ExitStatus.FAILED;
            }
        }
    }
}
