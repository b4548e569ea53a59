package io.balefs.measure.diagnose;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.Reader;
import java.io.StringReader;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BackslashRepairReaderTest {
    /** A tilde stands for a backslash. */
    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "torch~utils~nn~x.py|torch/utils/nn/x.py",
                "C:~~data~~\",\"pid\"|C:~/data~/\",\"pid\"",
                "C:~data~\", \"pid\"|C:/data/\", \"pid\"",
                "f(~\"a~\", ~\"b~\")~u00e9~/|f(~\"a~\", ~\"b~\")~u00e9~/",
                "ends with ~\"a~\", \",\"pid\"|ends with ~\"a~\", \",\"pid\"",
                "~u12|/u12"
            })
    void theResultDoesNotDependOnWhereAReadEnds(String text, String expected) throws IOException {
        for (int length = 1; length <= text.length(); length++) {
            StringBuilder repaired = new StringBuilder();
            char[] buffer = new char[1 + length];
            try (Reader reader = new BackslashRepairReader(new StringReader(text.replace('~', '\\')))) {
                for (int count; (count = reader.read(buffer, 1, length)) > 0; ) {
                    repaired.append(buffer, 1, count);
                }
            }
            assertThat(repaired.toString().replace('\\', '~')).isEqualTo(expected);
        }
    }
}
