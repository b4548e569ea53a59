package io.balefs.mount;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

final class NamespaceAdviceTest {
    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            apparmor_restrict_unprivileged_userns | 1 | Permission denied       | AppArmor
            apparmor_restrict_unprivileged_userns | 1 | No space left on device | user.max_user_namespaces
            apparmor_restrict_unprivileged_userns | 0 | Operation not permitted | security policy
            unprivileged_userns_clone             | 0 | Operation not permitted | unprivileged_userns_clone=1
            """)
    void theRemedyNamesTheSettingThatIsToBlame(
            String setting, String value, String error, String remedy, @TempDir Path sysctl) throws IOException {
        Files.writeString(Files.createDirectory(sysctl.resolve("kernel")).resolve(setting), value + "\n");

        assertThat(new NamespaceAdvice(sysctl.toString())
                        .remedy("cannot make a user namespace: " + error)
                        .orElseThrow())
                .contains(remedy);
    }

    @Test
    void otherFailuresAreNotBlamedOnASetting() {
        assertThat(NamespaceAdvice.SYSTEM.remedy("cannot open /dev/fuse: Permission denied"))
                .isEmpty();
    }
}
