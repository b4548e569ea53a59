package io.balefs.sys;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class LibcTest {
    @Test
    void noFunctionHasTheSixParametersThatTheBindingGetsWrong() {
        assertThat(Libc.class.getDeclaredMethods()).isNotEmpty().noneMatch(method -> method.getParameterCount() == 6);
    }
}
