package io.balefs.pack.archive;

import java.io.IOException;
import java.io.InputStream;
import org.apache.commons.compress.compressors.bzip2.BZip2CompressorInputStream;
import org.apache.commons.compress.compressors.gzip.GzipCompressorInputStream;
import org.apache.commons.compress.compressors.lz4.FramedLZ4CompressorInputStream;
import org.apache.commons.compress.compressors.lzma.LZMACompressorInputStream;
import org.apache.commons.compress.compressors.xz.XZCompressorInputStream;
import org.apache.commons.compress.compressors.z.ZCompressorInputStream;
import org.apache.commons.compress.compressors.zstandard.ZstdUtils;
import org.jspecify.annotations.Nullable;
import org.tukaani.xz.LZMAInputStream;
import org.tukaani.xz.SingleXZInputStream;

/** The ways in which a whole tar can be compressed. */
enum Compression {
    GZIP("gzip"),
    BZIP2("bzip2"),
    XZ("xz"),
    ZSTD("zstd"),
    LZ4("lz4"),
    LZIP("lzip"),
    LZMA("lzma"),
    COMPRESS("compress");

    /** The most memory that a decoder may use: a dictionary or a window of 2 GiB, if the heap has room for it. */
    static final int MAX_MEMORY_KIB =
            (int) Math.min((2 << 20) + 1024, Runtime.getRuntime().maxMemory() / 2 / 1024);

    /** How many bytes {@link #of} needs. */
    static final int SIGNATURE_BYTES = 6;

    private final String program;

    Compression(String program) {
        this.program = program;
    }

    /** The name of the format, and of the program that writes it. */
    String program() {
        return program;
    }

    /** The compression of a stream that starts with these bytes, or null. */
    static @Nullable Compression of(byte[] start) {
        int length = start.length;
        if (GzipCompressorInputStream.matches(start, length)) {
            return GZIP;
        } else if (BZip2CompressorInputStream.matches(start, length)) {
            return BZIP2;
        } else if (XZCompressorInputStream.matches(start, length)) {
            return XZ;
        } else if (ZstdUtils.matches(start, length)) {
            return ZSTD;
        } else if (FramedLZ4CompressorInputStream.matches(start, length)) {
            return LZ4;
        } else if (LzipStream.matches(start)) {
            return LZIP;
        } else if (LZMACompressorInputStream.matches(start, length)) {
            return LZMA;
        }
        return ZCompressorInputStream.matches(start, length) ? COMPRESS : null;
    }

    /** Decodes one stream, and leaves {@code in} just after it. */
    InputStream open(PeekableInput in) throws IOException {
        return switch (this) {
            case GZIP -> new GzipStream(in);
            case BZIP2 -> new BZip2CompressorInputStream(in, false);
            case XZ -> new SingleXZInputStream(in, MAX_MEMORY_KIB);
            case ZSTD -> new ZstdFrame(in);
            case LZ4 -> new FramedLZ4CompressorInputStream(in, false);
            case LZIP -> new LzipStream(in, MAX_MEMORY_KIB);
            case LZMA -> new LZMAInputStream(in, MAX_MEMORY_KIB);
            case COMPRESS -> new ZCompressorInputStream(in, MAX_MEMORY_KIB);
        };
    }
}
