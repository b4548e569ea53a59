package io.balefs.measure.gpu;

import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/**
 * GPUDirect Storage: reads from a file into GPU memory. The driver stays open until the process ends. Several threads
 * may read at once, each into a device of its own.
 */
public final class CuFile {
    /**
     * Where the CUfileDescr_t starts in the buffer of a call. It has 24 bytes: an i32 type at 0, and an i32 file
     * descriptor at 8.
     */
    private static final int DESCRIPTOR_OFFSET = 8;

    private static final int OPAQUE_FD = 1;

    private final CuFileLibrary library;
    private final Consumer<String> notes;

    /** The devices whose memory has been offered for registration, whether or not cuFile accepted it. */
    private final Set<CudaDevice> offered = ConcurrentHashMap.newKeySet();

    private CuFile(CuFileLibrary library, Consumer<String> notes) {
        this.library = library;
        this.notes = notes;
    }

    /**
     * Opens cuFile's driver. If GPUDirect Storage is unavailable, the error gives the reason. {@code notes} is told of
     * anything that slows reads.
     */
    public static CuFile open(Consumer<String> notes) throws UserError {
        CuFileLibrary library = Libraries.load(CuFileLibrary.class, "libcufile.so.0");
        check("cuFileDriverOpen", (int) library.cuFileDriverOpen());
        return new CuFile(library, notes);
    }

    /** Reads a whole file, opened with O_DIRECT, into the device's memory a piece at a time. */
    public void read(Fd file, long size, CudaDevice device, int pieceBytes) throws UserError {
        device.makeCurrent();
        if (offered.add(device)) {
            registerMemory(device);
        }
        try (NativeBuffer out = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES)) {
            out.bytes().putInt(DESCRIPTOR_OFFSET, OPAQUE_FD).putInt(DESCRIPTOR_OFFSET + 8, file.number());
            check("cuFileHandleRegister", (int)
                    library.cuFileHandleRegister(out.address(0), out.address(DESCRIPTOR_OFFSET)));
            long handle = out.bytes().getLong(0);
            try {
                for (long offset = 0; offset < size; ) {
                    long count = library.cuFileRead(
                            handle, device.memory(pieceBytes), Math.min(pieceBytes, size - offset), offset, 0);
                    if (count <= 0) {
                        throw new UserError("cuFileRead returned " + count + " at byte " + offset);
                    }
                    offset += count;
                }
            } finally {
                library.cuFileHandleDeregister(handle);
            }
        }
    }

    /**
     * Lets the storage write straight into the device's memory, until the device is closed. A GPU can expose only so
     * much memory in this way. If cuFile refuses, reads still work, but take a further copy through cuFile's own
     * buffers.
     */
    private void registerMemory(CudaDevice device) {
        long memory = device.memory(device.memoryBytes());
        int status = (int) library.cuFileBufRegister(memory, device.memoryBytes(), 0);
        if (status == 0) {
            device.beforeFreeingMemory(() -> library.cuFileBufDeregister(memory));
        } else {
            notes.accept("cuFileBufRegister failed with " + status
                    + ", so GPUDirect Storage copies through buffers of its own and may be slower.");
        }
    }

    private static void check(String call, int status) throws UserError {
        if (status != 0) {
            String meaning =
                    switch (status) {
                        case 5001 -> ": the nvidia-fs driver is not loaded";
                        case 5007 -> ": the platform is not supported";
                        case 5008, 5018 -> ": this file or filesystem is not supported";
                        default -> "";
                    };
            throw new UserError(call + " failed with " + status + meaning);
        }
    }
}
