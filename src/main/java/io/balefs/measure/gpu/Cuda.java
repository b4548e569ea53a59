package io.balefs.measure.gpu;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;

/** The CUDA driver, and the devices that CUDA_VISIBLE_DEVICES leaves this process. */
public final class Cuda {
    final CudaLibrary library;
    private final List<Integer> devices = new ArrayList<>();
    private final List<String> uuids = new ArrayList<>();

    /** Fails with the reason if there is no device. */
    public Cuda() throws UserError {
        library = Libraries.load(CudaLibrary.class, "libcuda.so.1");
        try (NativeBuffer out = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES)) {
            check("cuInit", library.cuInit(0));
            check("cuDeviceGetCount", library.cuDeviceGetCount(out.address(0)));
            for (int ordinal = 0, count = out.bytes().getInt(0); ordinal < count; ordinal++) {
                check("cuDeviceGet", library.cuDeviceGet(out.address(0), ordinal));
                devices.add(out.bytes().getInt(0));
                check("cuDeviceGetUuid", readUuid(out.address(0), devices.get(ordinal)));
                ByteBuffer uuid = ByteBuffer.wrap(out.toArray(0, 16));
                uuids.add(new UUID(uuid.getLong(), uuid.getLong()).toString());
            }
        }
        if (devices.isEmpty()) {
            throw new UserError("no GPU is visible");
        }
    }

    /** Only the second version, from CUDA 11.4, gives a MIG instance's own UUID. */
    private int readUuid(long into, int device) {
        try {
            return library.cuDeviceGetUuid_v2(into, device);
        } catch (UnsatisfiedLinkError e) {
            return library.cuDeviceGetUuid(into, device);
        }
    }

    /** By ordinal, without NVML's "GPU-" or "MIG-". */
    public List<String> uuids() {
        return uuids;
    }

    public CudaDevice open(int ordinal, int memoryBytes) throws UserError {
        return new CudaDevice(this, devices.get(ordinal), memoryBytes);
    }

    void check(String call, int status) throws UserError {
        if (status != 0) {
            try (NativeBuffer out = NativeBuffer.allocate(Long.BYTES)) {
                boolean named = library.cuGetErrorName(status, out.address(0)) == 0;
                throw new UserError(call + " failed with "
                        + (named ? NativeBuffer.stringAt(out.bytes().getLong(0)) : "status " + status));
            }
        }
    }
}
