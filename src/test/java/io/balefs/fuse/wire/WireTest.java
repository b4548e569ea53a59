package io.balefs.fuse.wire;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.util.Threads;
import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class WireTest {
    /** The compiler checks each constant against the expression that its name stands for. */
    @Test
    void constantsMatchTheKernelHeader(@TempDir Path scratch) throws IOException, ReflectiveOperationException {
        StringBuilder program = new StringBuilder("#include <stddef.h>\n#include <linux/fuse.h>\n");
        for (Field field : Wire.class.getDeclaredFields()) {
            program.append(check(expression(field.getName()), field.getInt(null)));
        }
        for (Opcode opcode : Opcode.values()) {
            program.append(opcode == Opcode.OTHER ? "" : check("FUSE_" + opcode + " ==", opcode.code));
        }
        Process compiler = new ProcessBuilder(
                        "gcc",
                        "-fsyntax-only",
                        Files.writeString(scratch.resolve("wire.c"), program).toString())
                .redirectErrorStream(true)
                .start();
        assertThat(compiler.getInputStream()).hasContent("");
        assertThat(Threads.await(compiler.onExit()).exitValue()).isZero();
    }

    private static String check(String comparison, int value) {
        return "_Static_assert(" + comparison + " " + value + ", \"" + comparison + " " + value + "\");\n";
    }

    private static String expression(String name) {
        int split = name.indexOf("__");
        if (split < 0) {
            return switch (name) {
                case "MAJOR" -> "FUSE_KERNEL_VERSION ==";
                case "MINOR" -> "FUSE_KERNEL_MINOR_VERSION >=";
                default -> name + " ==";
            };
        }
        String struct = "struct fuse_" + name.substring(0, split).toLowerCase(Locale.ROOT);
        String member = name.substring(split + 2).toLowerCase(Locale.ROOT);
        return member.equals("size")
                ? "sizeof(" + struct + ") =="
                : "offsetof(" + struct + ", " + member.replace("_field", "") + ") ==";
    }
}
