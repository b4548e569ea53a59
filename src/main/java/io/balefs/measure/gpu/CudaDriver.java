package io.balefs.measure.gpu;

import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;

/** The loaded CUDA driver library, and the translation of its statuses into errors. */
record CudaDriver(CudaLibrary library) {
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
