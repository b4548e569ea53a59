package io.balefs.cli.pack;

import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.mount.MountConfigFile;
import io.balefs.cli.mount.MountFlags;
import io.balefs.mount.MountOption;
import io.balefs.mount.PathArguments;
import io.balefs.pack.ExistingPack;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.PackReader;
import io.balefs.pack.inspect.Inspection;
import io.balefs.pack.inspect.Verifier;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(description = "Compare a pack with its source, or check a pack on its own. Exits with 1 on drift or damage.")
public final class VerifyCommand implements Callable<Integer> {
    private static final String NOT_FULLY_CHECKED = "Not everything could be checked.";

    @Parameters(paramLabel = "SOURCE", description = "The dataset's directory, or a pack.")
    String path;

    @Option(names = "--packs", paramLabel = "DIR", description = "The pack (default: the one that a mount would use).")
    @Nullable
    String packs;

    @Mixin
    CommandSpec mountFlags = MountFlags.create(List.of(MountOption.PACK_DIR));

    @Option(names = "--deep", description = "Also check every checksum and compare every byte.")
    boolean deep;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Spec
    CommandSpec command;

    @Override
    public Integer call() throws IOException {
        try (PosixSource given = PathArguments.openSource(path, true);
                OpenFileCache open = new OpenFileCache()) {
            if (PackNames.isPack(given)) {
                Verifier verifier = new Verifier(Inspection.openPack(given, open), null, deep);
                return finish(verifier, () -> verdictAlone(verifier) + onStandingAlone(verifier));
            }
            try (PosixSource directory = PathArguments.openPack(packs != null ? packs : find(given))) {
                PackReader files = Inspection.openPack(directory, open);
                ExistingPack pack = ExistingPack.named(given, files);
                Verifier verifier = new Verifier(files, given, pack.inner(), deep);
                return finish(
                        verifier,
                        () -> verdict(verifier, pack) + (pack.isAnAncestors() ? "" : onStandingAlone(verifier)));
            }
        }
    }

    private String find(PosixSource source) throws IOException {
        PackPlaces places = MountConfigFile.packPlaces(new MountConfigFile().read(command));
        return ExistingPack.find(source, places)
                .orElseThrow(() -> new UserError("pack " + String.join(" or ", places.of(source.location()))
                        + " does not exist; balefs pack makes it"))
                .path();
    }

    private int finish(Verifier verifier, Supplier<String> summary) throws IOException {
        InspectionReport report = InspectionReport.run("Verifying", verifier);
        boolean isShallow = verifier.verdict() == Verifier.Verdict.GOOD && !deep;
        report.print(json, verifier, summary.get() + (isShallow ? " Its data was not read; --deep does that." : ""));
        return verifier.passed() ? 0 : ExitStatus.FAILED;
    }

    private static String verdictAlone(Verifier verifier) {
        return switch (verifier.verdict()) {
            case DAMAGED -> "The pack is damaged.";
            case NOT_FULLY_CHECKED -> NOT_FULLY_CHECKED;
            case DIFFERS_FROM_SOURCE, GOOD -> "The pack is sound.";
        };
    }

    private static String verdict(Verifier verifier, ExistingPack pack) {
        String repack =
                "balefs pack" + (pack.isAnAncestors() ? " " + HumanFormat.shellWord(pack.packedDirectory()) : "");
        return (pack.isAnAncestors() ? "Only this directory's part of the pack " + pack.path() + " was checked. " : "")
                + switch (verifier.verdict()) {
                    case DAMAGED -> "The pack is damaged; " + repack + " --full replaces it.";
                    case NOT_FULLY_CHECKED -> NOT_FULLY_CHECKED;
                    case DIFFERS_FROM_SOURCE -> "The pack differs from its source; " + repack + " updates it.";
                    case GOOD -> "The pack matches its source.";
                };
    }

    private static String onStandingAlone(Verifier verifier) {
        return verifier.standsAlone() ? " It holds everything, and can stand alone." : " It cannot stand alone.";
    }
}
