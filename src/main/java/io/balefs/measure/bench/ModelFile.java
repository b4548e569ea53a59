package io.balefs.measure.bench;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Json;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import org.apache.commons.compress.archivers.zip.ZipArchiveEntry;
import org.apache.commons.compress.archivers.zip.ZipFile;

/** A file of weights, recognised by its content. Nothing in it is ever executed or unpickled. */
record ModelFile(String path, long size, boolean safetensors) {
    static final int PIECE_BYTES = 8 << 20;

    private static final int MAX_HEADER_BYTES = 100_000_000;
    private static final int ZIP_MAGIC = 0x04034B50;
    private static final int WINDOW_BYTES = 1 << 30;

    /** Receives the bytes of tensors, a piece at a time. */
    interface Sink {
        void accept(NativeBuffer from, int at, int length) throws IOException;
    }

    static ModelFile examine(String path) throws IOException {
        try (Fd file = Fd.open(path, Fd.O_RDONLY | Fd.O_NONBLOCK)) {
            Attributes attributes = file.stat();
            if (!attributes.isRegular()) {
                throw new UserError(path + " is not a file; name the .safetensors or .bin files");
            }
            ByteBuffer start = ByteBuffer.wrap(
                            Arrays.copyOf(FdStreams.input(file).readNBytes(9), 9))
                    .order(ByteOrder.LITTLE_ENDIAN);
            ModelFile model = new ModelFile(path, attributes.size(), start.getInt(0) != ZIP_MAGIC);
            if (!model.safetensors) {
                model.openZip(file).close();
            } else if (start.get(8) != '{') {
                throw new UserError(path + " is neither safetensors nor the zip that PyTorch has written since 1.6");
            } else {
                try (Fd again = Fd.open(path, Fd.O_RDONLY)) {
                    model.readHeader(again);
                }
            }
            return model;
        } catch (ErrnoException e) {
            throw new UserError("cannot read " + path, e);
        }
    }

    /**
     * Parses the safetensors header as a real loader must, and returns the offset of the tensors, which fill the rest
     * of the file.
     */
    private long readHeader(Fd file) throws IOException {
        InputStream in = FdStreams.input(file);
        long length = ByteBuffer.wrap(in.readNBytes(Long.BYTES))
                .order(ByteOrder.LITTLE_ENDIAN)
                .getLong();
        if (length < 2 || length > Math.min(MAX_HEADER_BYTES, size - Long.BYTES)) {
            throw new UserError(path + " has a safetensors header of an impossible length");
        }
        long start = Long.BYTES + length;
        try {
            for (JsonNode tensor : Json.MAPPER.readTree(in.readNBytes((int) length))) {
                if (tensor.path("data_offsets").path(1).asLong() > size - start) {
                    throw new UserError(path + " is cut short: its header names tensors beyond its end");
                }
            }
        } catch (JsonProcessingException e) {
            throw new UserError(path + " has a safetensors header that is not JSON");
        }
        return start;
    }

    private ZipFile openZip(Fd file) throws IOException {
        try {
            return ZipFile.builder()
                    .setPath(Path.of(file.procPath()))
                    .setIgnoreLocalFileHeader(true)
                    .get();
        } catch (IOException e) {
            throw new UserError(path + " is a damaged or incomplete zip file");
        }
    }

    void byMmap(NativeBuffer piece, Sink sink) throws IOException {
        try (Fd file = Fd.open(path, Fd.O_RDONLY)) {
            long start = readHeader(file);
            for (long window = start - start % WINDOW_BYTES; window < size; window += WINDOW_BYTES) {
                try (NativeBuffer mapped =
                        NativeBuffer.map(file, window, (int) Math.min(WINDOW_BYTES, size - window))) {
                    for (int at = (int) Math.max(0, start - window); at < mapped.capacity(); at += PIECE_BYTES) {
                        int length = Math.min(PIECE_BYTES, mapped.capacity() - at);
                        mapped.copyTo(at, piece, 0, length);
                        sink.accept(piece, 0, length);
                    }
                }
            }
        }
    }

    void byRead(NativeBuffer piece, Sink sink) throws IOException {
        try (Fd file = Fd.open(path, Fd.O_RDONLY)) {
            readHeader(file);
            for (int count; (count = file.read(piece, 0, PIECE_BYTES)) > 0; ) {
                sink.accept(piece, 0, count);
            }
        }
    }

    /** Reads each member and copies it, as torch.load does with a tensor's storage. */
    void byZip(NativeBuffer piece, Sink sink) throws IOException {
        byte[] member = new byte[1 << 20];
        try (Fd file = Fd.open(path, Fd.O_RDONLY);
                ZipFile zip = openZip(file)) {
            for (ZipArchiveEntry entry : Collections.list(zip.getEntries())) {
                try (InputStream in = zip.getInputStream(entry)) {
                    for (int count; (count = in.readNBytes(member, 0, member.length)) > 0; ) {
                        piece.bytes().put(0, member, 0, count);
                        sink.accept(piece, 0, count);
                    }
                }
            }
        }
    }
}
