package io.balefs.pack.archive;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.function.LongConsumer;
import org.apache.commons.compress.compressors.CompressorStreamFactory;
import org.apache.commons.compress.compressors.bzip2.BZip2CompressorInputStream;
import org.apache.commons.compress.compressors.gzip.GzipCompressorInputStream;
import org.apache.commons.compress.compressors.xz.XZCompressorInputStream;
import org.apache.commons.compress.compressors.zstandard.ZstdUtils;
import org.apache.commons.io.input.ProxyInputStream;
import org.jspecify.annotations.Nullable;

/** Reads a tar, plain or compressed, or a zip. The format is recognised by content. */
public final class Archive {

    private static final int MAX_DICTIONARY_KIB = 1 << 20;

    private Archive() {}

    /**
     * Passes every member to the visitor. If the archive is truncated or corrupt, it throws a {@link UserError} with
     * the archive's name and the offset.
     *
     * @param onlyPlainTar whether to refuse a zip or a compressed tar, whose members cannot be read in place
     * @param progress is told from time to time how many bytes of the archive's file have been read
     */
    public static void read(String path, boolean onlyPlainTar, LongConsumer progress, MemberVisitor visitor)
            throws IOException {
        Fd file;
        try {
            file = Fd.open(path, Fd.O_RDONLY);
        } catch (ErrnoException e) {
            throw new UserError("cannot read " + path, e);
        }
        ArchiveFormat format = null;
        String compression = null;
        try (file) {
            InputStream raw = new BufferedInputStream(
                    counted(FdStreams.input(file), progress), Tuning.CURRENT.streamBufferBytes());
            byte[] start = TarBlocks.peek(raw);
            boolean zip = !TarBlocks.isHeaderOrEnd(start) && start[0] == 'P' && start[1] == 'K';
            compression = TarBlocks.isHeaderOrEnd(start) ? null : compressionOf(start);
            if (onlyPlainTar && (zip || compression != null)) {
                throw new UserError(path + " is " + (zip ? "a zip" : "compressed")
                        + ", and only a plain tar can be indexed where it lies; leave out --index-only");
            }
            try (InputStream in = compression == null ? raw : decompress(compression, raw)) {
                if (!zip && !TarBlocks.isHeaderOrEnd(TarBlocks.peek(in))) {
                    throw new ArchiveException("it is not a tar (plain, gzip, bzip2, xz or zstd) or a zip");
                }
                format = zip ? new ZipFormat(file, progress) : new TarFormat(in, compression == null);
                format.read(visitor);
            }
        } catch (ArchiveException e) {
            throw new UserError("cannot import " + path + ": at byte " + (format == null ? 0 : format.offset())
                    + (compression == null ? "" : " after decompression") + ", " + e.getMessage());
        }
    }

    private static InputStream counted(InputStream in, LongConsumer progress) {
        return new ProxyInputStream(in) {
            private long position;

            @Override
            protected void afterRead(int count) {
                position += Math.max(0, count);
                progress.accept(position);
            }
        };
    }

    private static @Nullable String compressionOf(byte[] start) {
        return GzipCompressorInputStream.matches(start, start.length)
                ? CompressorStreamFactory.GZIP
                : BZip2CompressorInputStream.matches(start, start.length)
                        ? CompressorStreamFactory.BZIP2
                        : XZCompressorInputStream.matches(start, start.length)
                                ? CompressorStreamFactory.XZ
                                : ZstdUtils.matches(start, start.length) ? CompressorStreamFactory.ZSTANDARD : null;
    }

    /** Reads on past the end of the first compressed stream, because parallel compressors write several in a row. */
    private static InputStream decompress(String compression, InputStream raw) throws ArchiveException {
        return new BufferedInputStream(
                ArchiveException.translateFailures(() -> new CompressorStreamFactory(true, MAX_DICTIONARY_KIB)
                        .createCompressorInputStream(compression, raw)),
                Tuning.CURRENT.streamBufferBytes());
    }
}
