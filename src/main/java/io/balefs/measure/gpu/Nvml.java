package io.balefs.measure.gpu;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.Host;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * The GPUs that a job started from this process would see, or else {@linkplain #ofWholeNode all those of the node}.
 * NVML itself ignores CUDA_VISIBLE_DEVICES.
 */
public final class Nvml implements AutoCloseable {
    private static final int TEXT_OFFSET = 64;

    private final NvmlLibrary library;
    private final NativeBuffer out = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES);
    private final Consumer<String> notes;
    private final List<Gpu> gpus = new ArrayList<>();

    /**
     * Starts NVML. If there is no GPU to watch, the error gives the reason. {@code notes} receives a sentence for each
     * GPU that is left out.
     */
    public Nvml(Consumer<String> notes) throws UserError {
        this(notes, Nvml::visibleUuids);
    }

    /** Starts NVML for every GPU that this process may open. CUDA is not loaded. */
    static Nvml ofWholeNode(Consumer<String> notes) throws UserError {
        return new Nvml(notes, Nvml::openableUuids);
    }

    private Nvml(Consumer<String> notes, Function<Nvml, List<String>> findUuids) throws UserError {
        this.notes = notes;
        library = Libraries.load(NvmlLibrary.class, "libnvidia-ml.so.1");
        int status = library.nvmlInit_v2();
        if (status != NvmlLibrary.OK) {
            throw new UserError("NVML did not start: " + Libraries.describe(library, status));
        }
        for (String uuid : findUuids.apply(this)) {
            addGpu(uuid);
        }
        if (gpus.isEmpty()) {
            close();
            throw new UserError("no GPU is visible");
        }
    }

    public List<Gpu> gpus() {
        return gpus;
    }

    /** CUDA and NVML may number the GPUs differently, so the UUIDs come from CUDA whenever its driver loads. */
    private List<String> visibleUuids() {
        List<String> listed = Host.variableOrEmpty("CUDA_VISIBLE_DEVICES")
                .map(text -> ByteStrings.split(text, ','))
                .orElse(null);
        try {
            return Cuda.load().uuids();
        } catch (UserError e) {
            return listed == null ? openableUuids() : choose(listed, uuidsByIndex());
        }
    }

    private List<String> openableUuids() {
        return uuidsByIndex().stream().filter(uuid -> !uuid.isEmpty()).toList();
    }

    /** Interprets CUDA_VISIBLE_DEVICES as CUDA does: the first item that names no GPU ends the list. */
    private static List<String> choose(List<String> items, List<String> all) {
        List<String> chosen = new ArrayList<>();
        for (String item : items.stream().map(String::strip).toList()) {
            List<String> matches = item.matches("\\d{1,4}")
                    ? all.stream().skip(Integer.parseInt(item)).limit(1).toList()
                    : item.startsWith("MIG-")
                            ? List.of(item)
                            : all.stream().filter(uuid -> uuid.startsWith(item)).toList();
            if (matches.size() != 1) {
                break;
            }
            if (!matches.get(0).isEmpty()) {
                chosen.add(matches.get(0));
            }
        }
        return chosen;
    }

    /**
     * Returns the UUIDs in NVML's order. A GPU that may not be opened has an empty string, which keeps the indexes
     * right.
     */
    private List<String> uuidsByIndex() {
        List<String> all = new ArrayList<>();
        int count = library.nvmlDeviceGetCount_v2(out.address(0)) == NvmlLibrary.OK
                ? out.bytes().getInt(0)
                : 0;
        for (int index = 0; index < count; index++) {
            int status = library.nvmlDeviceGetHandleByIndex_v2(index, out.address(0));
            if (status == NvmlLibrary.OK) {
                status = library.nvmlDeviceGetUUID(
                        out.bytes().getLong(0), out.address(TEXT_OFFSET), NvmlLibrary.TEXT_BYTES);
            }
            if (status != NvmlLibrary.OK) {
                notes.accept("GPU " + index + " is left out: " + Libraries.describe(library, status) + ".");
            }
            all.add(status == NvmlLibrary.OK ? NativeBuffer.stringAt(out.address(TEXT_OFFSET)) : "");
        }
        return all;
    }

    /** CUDA does not say whether a UUID belongs to a whole GPU or to a MIG instance, so both prefixes are tried. */
    private void addGpu(String uuid) {
        int firstStatus = NvmlLibrary.OK;
        for (String prefixed : uuid.matches("(GPU|MIG)-.*") ? List.of(uuid) : List.of("GPU-" + uuid, "MIG-" + uuid)) {
            long text = Libraries.string(
                    out, TEXT_OFFSET, prefixed.substring(0, Math.min(prefixed.length(), NvmlLibrary.TEXT_BYTES)));
            int status = library.nvmlDeviceGetHandleByUUID(text, out.address(0));
            if (status == NvmlLibrary.OK) {
                gpus.add(new Gpu(library, out.bytes().getLong(0), prefixed, notes));
                return;
            }
            firstStatus = firstStatus == NvmlLibrary.OK ? status : firstStatus;
        }
        notes.accept("GPU " + uuid + " is left out: " + Libraries.describe(library, firstStatus) + ".");
    }

    @Override
    public void close() {
        gpus.forEach(Gpu::close);
        library.nvmlShutdown();
    }
}
