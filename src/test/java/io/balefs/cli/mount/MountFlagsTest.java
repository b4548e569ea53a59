package io.balefs.cli.mount;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cli.common.OptionFile;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.mount.SuccessorState;
import io.balefs.sys.ByteStrings;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import picocli.CommandLine;

/** These tests go through {@link MountOption#all}, so they cover a new option without a change. */
class MountFlagsTest {
    /** A text that the option accepts and that is not its default. */
    private static String exampleFor(MountOption<?> option) {
        List<String> candidates = new ArrayList<>(List.of("true", "7", "7M", "host:7"));
        candidates.addAll(ByteStrings.split(option.label(), '|'));
        for (String text : candidates) {
            try {
                if (!option.parse(List.of(text)).equals(option.parse(List.of()))) {
                    return text;
                }
            } catch (IllegalArgumentException e) {
                // The option takes another kind of value.
            }
        }
        throw new AssertionError("no example suits --" + option.name());
    }

    static Stream<String> names() {
        return MountOption.all().stream().map(MountOption::name);
    }

    @ParameterizedTest
    @MethodSource("names")
    void aFlagATomlKeyAndASuccessorGiveTheSameSpec(String name) throws IOException {
        MountOption<?> option = MountOption.all().stream()
                .filter(each -> each.name().equals(name))
                .findFirst()
                .orElseThrow();
        String text = exampleFor(option);
        MountSpec plain = MountSpec.of("/data", "/mnt");

        MountSpec fromFlag =
                plain.with(MountFlags.given(new CommandLine(MountFlags.create()).parseArgs("--" + name + "=" + text)));
        MountSpec fromToml = plain.with(
                MountFlags.inTable("f", OptionFile.parse("f", name + " = \"" + text + "\""), List.of(), flag -> false));
        List<String> words = new SuccessorState(
                        List.of(new SuccessorState.SavedMount(0, fromFlag, "0:1", null, false)),
                        SuccessorState.JobOutputs.NONE)
                .toWords();

        assertThat(fromFlag.get(option)).isNotEqualTo(plain.get(option));
        assertThat(fromToml).isEqualTo(fromFlag);
        assertThat(SuccessorState.parse(words).mounts().get(0).spec()).isEqualTo(fromFlag);
    }
}
