package io.balefs.fuse.kernel;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.util.TemporaryDirectory;
import io.balefs.vfs.FakeClock;
import io.balefs.vfs.InProcessMount;
import io.balefs.vfs.ReadOnlyVfs;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;

/** A Jazzer target; {@code make fuzz} runs it. Any request gets a reply that fits, or an errno. */
public final class RequestFuzzer {
    private static final Reply REPLY = new Reply();
    private static final Dispatcher DISPATCHER = mount();

    private RequestFuzzer() {}

    /** The directory goes when the process does. */
    private static Dispatcher mount() {
        try {
            Path scratch = Path.of(new TemporaryDirectory("balefs-fuzz-").path());
            Path source =
                    Files.createDirectories(scratch.resolve("source/directory")).getParent();
            Files.write(source.resolve("file"), new byte[70_000]);
            Files.createSymbolicLink(source.resolve("link"), Path.of("file"));
            InProcessMount.pack(source, 4096, false, false, new FakeClock());
            InProcessMount mount = new InProcessMount(
                    source,
                    scratch.resolve("cache"),
                    OptionalLong.empty(),
                    InProcessMount.settings(Freshness.FROZEN, Duration.ZERO, 0),
                    new FakeClock());
            return new ReadOnlyDispatcher(
                    ReadOnlyVfs.open(mount.vfs()),
                    new RequestJournal(Fd.open(scratch + "/journal", Fd.O_RDWR | Fd.O_CREAT)));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Jazzer calls this before it starts timing inputs, so mounting does not count as a hang. */
    public static void fuzzerInitialize() throws IOException {
        assertThat(idOf("file")).isNotZero();
    }

    public static List<byte[]> seeds() {
        List<byte[]> seeds = new ArrayList<>();
        for (Opcode opcode : Opcode.values()) {
            for (String name : List.of("file", "link", "directory")) {
                ByteBuffer request = ByteBuffer.allocate(
                                Wire.IN_HEADER__SIZE + (opcode == Opcode.LOOKUP ? name.length() + 1 : 40))
                        .order(ByteOrder.LITTLE_ENDIAN);
                request.putInt(Wire.IN_HEADER__OPCODE, opcode.code).putLong(Wire.IN_HEADER__NODEID, name.length() % 4);
                seeds.add(
                        opcode == Opcode.LOOKUP
                                ? request.put(Wire.IN_HEADER__SIZE, name.getBytes(UTF_8))
                                        .array()
                                : request.putInt(Wire.IN_HEADER__SIZE + Wire.READ_IN__SIZE_FIELD, 4096)
                                        .array());
            }
        }
        return seeds;
    }

    public static void fuzzerTestOneInput(byte[] input) throws IOException {
        if (input.length < Wire.IN_HEADER__SIZE) {
            return; // the kernel always writes a whole header
        }
        ByteBuffer request = ByteBuffer.wrap(input.clone()).order(ByteOrder.LITTLE_ENDIAN);
        // Real ids differ from run to run, so small numbers stand for them.
        long node = request.getLong(Wire.IN_HEADER__NODEID);
        if (node >= 0 && node < 4) {
            request.putLong(
                    Wire.IN_HEADER__NODEID,
                    node == 0
                            ? Vfs.ROOT
                            : idOf(List.of("directory", "file", "link").get((int) node - 1)));
        }
        try {
            assertThat(DISPATCHER.dispatch(Request.of(request), REPLY)).isBetween(-511, Dispatcher.NO_REPLY);
        } catch (ErrnoException e) {
            assertThat(e.errno()).isBetween(1, 511);
        }
    }

    private static long idOf(String name) throws IOException {
        ByteBuffer lookup =
                ByteBuffer.allocate(Wire.IN_HEADER__SIZE + name.length() + 1).order(ByteOrder.LITTLE_ENDIAN);
        lookup.putInt(Wire.IN_HEADER__OPCODE, Opcode.LOOKUP.code).putLong(Wire.IN_HEADER__NODEID, Vfs.ROOT);
        DISPATCHER.dispatch(Request.of(lookup.put(Wire.IN_HEADER__SIZE, name.getBytes(UTF_8))), REPLY);
        return REPLY.bytes().getLong(Reply.BODY + Wire.ENTRY_OUT__NODEID);
    }
}
