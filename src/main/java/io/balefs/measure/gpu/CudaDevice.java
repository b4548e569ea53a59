package io.balefs.measure.gpu;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.util.Objects.requireNonNull;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** A GPU with some of its memory and a kernel that keeps it busy for a set time. One thread at a time may use it. */
public final class CudaDevice implements AutoCloseable {
    private static final int BLOCKING_SYNC = 4;
    private static final int MULTIPROCESSOR_COUNT = 16;
    private static final int WARP_THREADS = 32;
    private static final int TEXT_OFFSET = 64;

    private final CudaDriver driver;
    private final CudaLibrary library;
    private final NativeBuffer out = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES);
    private final int device;
    private final long context;
    private final long module;
    private final long function;
    private final int multiprocessors;
    private final long memory;
    private final int memoryBytes;
    private final List<Runnable> beforeFreeing = new ArrayList<>();

    CudaDevice(CudaDriver driver, int device, int memoryBytes) throws UserError {
        this.driver = driver;
        this.library = driver.library();
        this.device = device;
        this.memoryBytes = memoryBytes;
        // Without BLOCKING_SYNC a thread spins in cuCtxSynchronize, which would count as the host's CPU time.
        library.cuDevicePrimaryCtxSetFlags_v2(device, BLOCKING_SYNC);
        context = result("cuDevicePrimaryCtxRetain", library.cuDevicePrimaryCtxRetain(out.address(0), device));
        makeCurrent();
        module = result(
                "cuModuleLoadData",
                library.cuModuleLoadData(out.address(0), Libraries.string(out, TEXT_OFFSET, ptx())));
        function = result(
                "cuModuleGetFunction",
                library.cuModuleGetFunction(out.address(0), module, Libraries.string(out, TEXT_OFFSET, "spin")));
        multiprocessors = (int) result(
                "cuDeviceGetAttribute", library.cuDeviceGetAttribute(out.address(0), MULTIPROCESSOR_COUNT, device));
        memory = result("cuMemAlloc", library.cuMemAlloc_v2(out.address(0), memoryBytes));
    }

    private static String ptx() throws UserError {
        try (InputStream in = requireNonNull(CudaDevice.class.getResourceAsStream("/spin.ptx"))) {
            return new String(in.readAllBytes(), US_ASCII);
        } catch (IOException e) {
            throw new UserError("cannot read the timed kernel", e);
        }
    }

    private long result(String call, int status) throws UserError {
        driver.check(call, status);
        return out.bytes().getLong(0);
    }

    /**
     * Makes this device's context current. CUDA keeps a current context for each thread, so every operation calls this.
     */
    void makeCurrent() throws UserError {
        driver.check("cuCtxSetCurrent", library.cuCtxSetCurrent(context));
    }

    /** Returns the device address of the allocation, after checking that it holds this many bytes. */
    long memory(int bytes) {
        Objects.checkFromIndexSize(0, bytes, memoryBytes);
        return memory;
    }

    int memoryBytes() {
        return memoryBytes;
    }

    /** Has {@link #close} run an action while the memory is still allocated and the context is current. */
    void beforeFreeingMemory(Runnable action) {
        beforeFreeing.add(action);
    }

    public void copyFromHost(NativeBuffer from, int at, int bytes) throws UserError {
        makeCurrent();
        driver.check("cuMemcpyHtoD", library.cuMemcpyHtoD_v2(memory(bytes), from.address(at, bytes), bytes));
    }

    /** Runs one warp on every streaming multiprocessor for this long, and waits until the kernel ends. */
    public void spin(long nanos) throws UserError {
        makeCurrent();
        out.bytes().putLong(0, nanos).putLong(8, out.address(0));
        driver.check(
                "cuLaunchKernel",
                library.cuLaunchKernel(function, multiprocessors, 1, 1, WARP_THREADS, 1, 1, 0, 0, out.address(8), 0));
        driver.check("cuCtxSynchronize", library.cuCtxSynchronize());
    }

    @Override
    public void close() {
        library.cuCtxSetCurrent(context);
        beforeFreeing.forEach(Runnable::run);
        library.cuMemFree_v2(memory);
        library.cuModuleUnload(module);
        library.cuDevicePrimaryCtxRelease_v2(device);
    }
}
