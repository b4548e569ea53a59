package io.balefs.cli.common;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.cli.Main;
import io.balefs.cli.measure.SizeOptions;
import io.balefs.cli.measure.WorkloadOptions;
import io.balefs.cli.mount.MountFlags;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import picocli.CommandLine;
import picocli.CommandLine.Model.OptionSpec;

class OptionFileTest {
    private static final Set<Class<?>> NUMERIC =
            Set.of(int.class, Integer.class, long.class, Long.class, double.class, Double.class, Duration.class);

    /** Mount flags keep their values as text, so their labels tell which of them take numbers. */
    private static final Set<String> NUMERIC_LABELS = Set.of("N", "SIZE", "DURATION");

    static Stream<String> unusableNumbers() {
        return Stream.of(
                "inf",
                "-inf",
                "nan",
                "1e999999999",
                "1e-999999999",
                "1e99999999999",
                "1e30",
                "9".repeat(20),
                "9".repeat(2000));
    }

    private static void apply(String toml, Object options) throws UserError {
        OptionFile.apply("f.toml", OptionFile.parse("f.toml", toml), options, List.of(), option -> false);
    }

    private static List<OptionSpec> numericOptions(CommandLine line) {
        return line.getCommandSpec().options().stream()
                .filter(option ->
                        NUMERIC.contains(option.auxiliaryTypes()[0]) || NUMERIC_LABELS.contains(option.paramLabel()))
                .toList();
    }

    private static Stream<CommandLine> withSubcommands(CommandLine line) {
        return Stream.concat(
                Stream.of(line), line.getSubcommands().values().stream().flatMap(OptionFileTest::withSubcommands));
    }

    @ParameterizedTest
    @MethodSource("unusableNumbers")
    void everyNumericKeyIsNamedWhenItsValueIsUnusable(String number) {
        for (Supplier<Object> kind :
                List.<Supplier<Object>>of(MountFlags::create, SizeOptions::new, WorkloadOptions::new)) {
            assertThat(numericOptions(new CommandLine(kind.get()))).isNotEmpty().allSatisfy(option -> {
                String key = option.longestName().substring(2);
                assertThatThrownBy(() -> apply("# a = 1\n" + key + " = " + number, kind.get()))
                        .isInstanceOf(UserError.class)
                        .hasMessageContainingAll("f.toml", "'" + key + "'");
            });
        }
    }

    @ParameterizedTest
    @MethodSource("unusableNumbers")
    void everyNumericFlagIsNamedWhenItsValueIsUnusable(String number) {
        withSubcommands(Main.commandLine(new Main(), List.of()))
                .forEach(command -> assertThat(numericOptions(command))
                        .allSatisfy(option -> assertThatThrownBy(
                                        () -> command.parseArgs(option.longestName() + "=" + number))
                                .isInstanceOf(CommandLine.ParameterException.class)
                                .hasMessageContaining("option '" + option.longestName() + "'")));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            [arms.a];share = inf                       | arms.a.share
            [[arms]];options = ["--ttl", 1e999999999]  | arms.options
            a = 1;b = 1e99999999999;c = 2              | b
            """)
    void anUnusableNumberIsFoundAtAnyDepth(String toml, String key) {
        assertThatThrownBy(() -> OptionFile.parse("f.toml", toml.replace(';', '\n')))
                .hasMessageContainingAll("'" + key + "'", "must be finite");
    }

    @Test
    void exponentsAndUnderscoresAreOrdinaryNumbers() throws UserError {
        SizeOptions options = new SizeOptions();

        apply("parameters = 7e10\nsteps-per-second = 2.5e-3\ngpus = 1_024", options);

        assertThat(options.parameters).isEqualTo(70e9);
        assertThat(options.stepsPerSecond).isEqualTo(0.0025);
        assertThat(options.gpus).isEqualTo(1024);
    }

    @ParameterizedTest
    @CsvSource({"retinanet, 85", "unet3d, 90", "resnet50, 90", "cosmoflow, 70"})
    void profilesHaveTheirPassMarks(String profile, double mark) throws IOException {
        WorkloadOptions options = new WorkloadOptions();

        apply(Files.readString(Path.of("bench/profiles", profile + ".toml")), options);

        assertThat(options.passMark).isEqualTo(mark);
    }
}
