package io.balefs.fuse.libfuse;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.Warnings;
import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class JnrFuseGuardTest {
    private final Warnings warnings = new Warnings();

    @Test
    void aCallbackThatThrowsGivesEio() {
        assertThat(JnrFuseTransport.guard(warnings, () -> {
                    throw new IllegalStateException("a bug");
                }))
                .isEqualTo(-Errno.EIO);
        assertThat(JnrFuseTransport.guard(warnings, () -> {
                    throw new StackOverflowError();
                }))
                .isEqualTo(-Errno.EIO);
        assertThat(JnrFuseTransport.guard(warnings, () -> {
                    throw new IOException("a disk");
                }))
                .isEqualTo(-Errno.EIO);
        assertThat(warnings.latest())
                .extracting(Warnings.Warning::kind)
                .containsExactly("internal_error", "request_failed");
    }

    @ParameterizedTest
    @CsvSource({"13, 13", "116, 116", "38, 5", "0, 5", "524, 5"})
    void anErrnoPassesUnlessTheKernelWouldMisreadIt(int thrown, int replied) {
        assertThat(JnrFuseTransport.guard(warnings, () -> {
                    throw new ErrnoException(thrown);
                }))
                .isEqualTo(-replied);
        assertThat(warnings.latest()).isEmpty();
    }
}
