package io.balefs.measure.gpu;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;

/** The CUDA devices that CUDA_VISIBLE_DEVICES lets this process use. It is immutable. */
public final class Cuda {
    private final CudaDriver driver;
    private final List<Integer> devices;
    private final List<String> uuids;

    private Cuda(CudaDriver driver, List<Integer> devices, List<String> uuids) {
        this.driver = driver;
        this.devices = devices;
        this.uuids = uuids;
    }

    /** Loads the driver. If no device is visible, the error gives the reason. */
    public static Cuda load() throws UserError {
        CudaLibrary library = Libraries.load(CudaLibrary.class, "libcuda.so.1");
        CudaDriver driver = new CudaDriver(library);
        List<Integer> devices = new ArrayList<>();
        List<String> uuids = new ArrayList<>();
        try (NativeBuffer out = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES)) {
            driver.check("cuInit", library.cuInit(0));
            driver.check("cuDeviceGetCount", library.cuDeviceGetCount(out.address(0)));
            for (int ordinal = 0, count = out.bytes().getInt(0); ordinal < count; ordinal++) {
                driver.check("cuDeviceGet", library.cuDeviceGet(out.address(0), ordinal));
                devices.add(out.bytes().getInt(0));
                driver.check("cuDeviceGetUuid", readUuid(library, out.address(0), devices.get(ordinal)));
                ByteBuffer uuid = ByteBuffer.wrap(out.toArray(0, 16));
                uuids.add(new UUID(uuid.getLong(), uuid.getLong()).toString());
            }
        }
        if (devices.isEmpty()) {
            throw new UserError("no GPU is visible");
        }
        return new Cuda(driver, devices, uuids);
    }

    /** Only {@code cuDeviceGetUuid_v2}, which came with CUDA 11.4, gives a MIG instance's own UUID. */
    private static int readUuid(CudaLibrary library, long into, int device) {
        try {
            return library.cuDeviceGetUuid_v2(into, device);
        } catch (UnsatisfiedLinkError e) {
            return library.cuDeviceGetUuid(into, device);
        }
    }

    /** Returns the UUID of each device in the order of CUDA's ordinals, without NVML's prefix "GPU-" or "MIG-". */
    public List<String> uuids() {
        return uuids;
    }

    public CudaDevice open(int ordinal, int memoryBytes) throws UserError {
        return new CudaDevice(driver, devices.get(ordinal), memoryBytes);
    }
}
