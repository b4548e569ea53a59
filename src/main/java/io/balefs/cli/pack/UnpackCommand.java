package io.balefs.cli.pack;

import io.balefs.cli.common.ExitStatus;
import io.balefs.mount.PathArguments;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackReader;
import io.balefs.pack.inspect.Inspection;
import io.balefs.pack.inspect.Unpacker;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import java.io.IOException;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Restore a pack's tree. Exits with 1 if anything is missing from it or damaged.")
public final class UnpackCommand implements Callable<Integer> {
    @Parameters(index = "0", paramLabel = "PACKS", description = "The pack's directory.")
    String packs;

    @Parameters(index = "1", paramLabel = "DIR", description = "An empty or new directory.")
    String directory;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Override
    public Integer call() throws IOException {
        try (PosixSource pack = PathArguments.openPack(packs);
                OpenFileCache open = new OpenFileCache()) {
            PackReader files = Inspection.openPack(pack, open);
            try (PosixSource target = Unpacker.openEmptyTarget(
                    PathArguments.outside(pack.location(), "directory", directory), directory)) {
                Unpacker unpacker = new Unpacker(files, target);
                InspectionReport report = InspectionReport.run("Unpacking", unpacker);
                report.print(
                        json,
                        unpacker,
                        (report.standsAlone() ? "Restored the whole tree in " : "Restored only part of the tree in ")
                                + target.location());
                return report.standsAlone() ? 0 : ExitStatus.FAILED;
            } catch (PackFormatException e) {
                throw PackNames.unusable(pack, e);
            }
        }
    }
}
