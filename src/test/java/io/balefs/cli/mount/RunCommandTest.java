package io.balefs.cli.mount;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cli.Main;
import io.balefs.mount.MountOption;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import picocli.CommandLine;
import picocli.CommandLine.Model.OptionSpec;

final class RunCommandTest {
    @Test
    void theRunnerKnowsWhichOptionsTakeNoValue() throws IOException {
        String source = Files.readString(Path.of("native/supervisor/arguments.c"));
        int start = source.indexOf("SWITCHES[] =");
        List<String> known = Pattern.compile("--[a-z-]+")
                .matcher(source.substring(start, source.indexOf(';', start)))
                .results()
                .map(MatchResult::group)
                .toList();

        CommandLine run =
                Main.commandLine(new Main(), List.of("run")).getSubcommands().get("run");
        assertThat(run.getCommandSpec().options())
                .filteredOn(option -> option.arity().max() == 0 && !option.usageHelp())
                .extracting(OptionSpec::longestName)
                .filteredOn(flag -> MountOption.all().stream().noneMatch(option -> flag.equals("--" + option.name())))
                .filteredOn(flag -> !flag.startsWith("--no-"))
                .containsExactlyInAnyOrderElementsOf(known);
    }
}
