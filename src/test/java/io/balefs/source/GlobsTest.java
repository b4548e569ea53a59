package io.balefs.source;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class GlobsTest {
    @ParameterizedTest
    @CsvSource(
            delimiter = ' ',
            value = {
                "*.lock a.lock true", "*.lock deep/er/a.lock true", "*.lock a.locks false", "/*.lock deep/a.lock false",
                "logs/* logs/today true", "logs/* other/logs/today false", "./logs/ logs true",
                        "**/ckpt-? a/b/ckpt-1 true",
                "**/ckpt-? ckpt-12 false", "*.{json,txt} a.txt true", "[!a-c]x dx true", "[!a-c]x bx false",
                "a.b aXb false", "\\*(1)+ *(1)+ true", "\\* a false"
            })
    void matchesLikeAShell(String glob, String path, boolean live) {
        SourcePath parsed = SourcePath.of(path);
        assertThat(new Globs(List.of(glob)).matches(parsed.parent(), parsed.name()))
                .isEqualTo(live);
    }

    @Test
    void aPatternWithADirectoryMakesItsListingLive() {
        Globs globs = new Globs(List.of("runs/*/ckpt-*", "*.lock"));
        assertThat(globs.matchesEntriesOf(SourcePath.of("runs/1"))).isTrue();
        assertThat(globs.matchesEntriesOf(SourcePath.of("runs"))).isFalse();
        assertThat(globs.matchesEntriesOf(SourcePath.ROOT)).isFalse();
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "/", "../x", "[a", "{a,b"})
    void aBadPatternIsNamed(String glob) {
        assertThatThrownBy(() -> new Globs(List.of(glob)))
                .isInstanceOf(IllegalArgumentException.class)
                .hasMessageContaining("'" + glob + "'");
    }
}
