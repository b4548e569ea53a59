package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The NVML, CUDA and cuFile bindings, against the stand-ins in native/doubles. */
class GpuTest {
    private static final String TRAIN =
            " balefs bench train src --batch 4 --compute-time 25ms --workers 2 --repeats 1 --json ";

    /** One trial that is long enough for NVML's utilization to count. */
    private static final String LONG = "--duration 3s ";

    private static final String DOUBLES = "LD_LIBRARY_PATH=$PROJECT/target/doubles ";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.buildOnce("src", () -> rig.images("src", 160, 1000));
    }

    private static String uuid(String kind, int digit) {
        return kind + "-00000000-0000-0000-0000-000000000000".replace("0", Integer.toString(digit));
    }

    private static double mean(JsonNode run, String key) {
        return run.requiredAt("/cases/0/figures/" + key + "/mean").asDouble();
    }

    @Test
    void theGpuThatCudaSeesIsTheOneSampled() throws IOException {
        JsonNode run = rig.json(DOUBLES + "CUDA_VISIBLE_DEVICES=0" + TRAIN + LONG);

        assertThat(run.required("simulated").asBoolean()).isFalse();
        assertThat(run.requiredAt("/cases/0/gpus").fieldNames()).toIterable().containsExactly(uuid("GPU", 3));
        assertThat(run.requiredAt("/environment/gpus/0").asText()).isEqualTo("Test double 3");
        assertThat(mean(run, "nvml_utilization_percent")).isCloseTo(30, within(1e-6));
        assertThat(mean(run, "sm_activity_percent")).isCloseTo(15, within(1e-6));
        assertThat(mean(run, "gpu_power_watts")).isCloseTo(300, within(1e-6));
        assertThat(mean(run, "gpu_memory_bytes")).isCloseTo(3L << 30, within(1.0));
        assertThat(run.requiredAt("/cases/0/figures").fieldNames())
                .toIterable()
                .contains("samples_per_second", "data_wait_percent");
    }

    @Test
    void whatCannotBeReadIsNamedAndNeverTakenAsZero() throws IOException {
        JsonNode run = rig.json(DOUBLES + "GPU_DOUBLE=denied,lost,no-power,no-gpm" + TRAIN + LONG);

        assertThat(run.required("notes").toString())
                .contains("Insufficient Permissions", uuid("GPU", 1) + " was lost", "The power of");
        assertThat(run.requiredAt("/cases/0/gpus/" + uuid("GPU", 1)).fieldNames())
                .toIterable()
                .containsExactly("gpu_memory_bytes");
        assertThat(run.requiredAt("/cases/0/figures").fieldNames())
                .toIterable()
                .doesNotContain("gpu_power_watts", "sm_activity_percent");
        assertThat(mean(run, "nvml_utilization_percent")).isCloseTo(30, within(1e-6));
    }

    @Test
    void aMigInstanceIsReadThroughGpm() throws IOException {
        JsonNode run = rig.json(DOUBLES + "GPU_DOUBLE=mig CUDA_VISIBLE_DEVICES=0" + TRAIN + LONG);

        assertThat(run.requiredAt("/cases/0/gpus").has(uuid("MIG", 4))).isTrue();
        assertThat(mean(run, "nvml_utilization_percent")).isCloseTo(40, within(1e-6));
        assertThat(run.required("notes").toString()).contains("under MIG");
    }

    @Test
    void withoutNvmlTheKernelsOwnTimeIsUsed() throws IOException {
        JsonNode run = rig.json(DOUBLES + "GPU_DOUBLE=no-driver" + TRAIN);

        assertThat(run.required("notes").toString()).contains("Driver Not Loaded", "the timed kernel runs");
        assertThat(mean(run, "utilization_percent")).isBetween(1.0, 100.0);
    }

    @Test
    void nvmlsLagDoesNotFailAJobThatNeverWaits() throws IOException {
        JsonNode run = rig.json(DOUBLES + "GPU_DOUBLE=period=1000 GPU_DOUBLE_KERNELS=kernels nice -n -15" + TRAIN + LONG
                + "--compute-time 500ms");

        assertThat(run.required("passed").asBoolean()).isTrue();
        // A mean of all the readings would be under 70 %, since the first ones describe the time before the trial.
        assertThat(mean(run, "nvml_utilization_percent")).isGreaterThan(80);
    }

    @Test
    void withoutADeviceEveryOutputSaysSimulated() throws IOException {
        String text = rig.ok(DOUBLES + "GPU_DOUBLE=no-cuda" + TRAIN.replace("--json", "--output run.json"));

        assertThat(text).contains("simulated utilization", "CUDA_ERROR_NO_DEVICE");
        assertThat(rig.json("cat run.json").required("simulated").asBoolean()).isTrue();
        assertThat(rig.ok("grep '<title>' run.html")).contains("simulated");
    }

    @Test
    void aFailingDriverCallIsNamed() throws IOException {
        Rig.Run run = rig.sh(DOUBLES + "GPU_DOUBLE=bad-ptx" + TRAIN);

        assertThat(run.status()).isEqualTo(1);
        assertThat(run.err()).contains("cuModuleLoadData failed with CUDA_ERROR_INVALID_PTX");
        assertThat(rig.sh(DOUBLES + TRAIN + "--accelerators 4").err()).contains("3 GPUs for 4 accelerators");
    }

    @Test
    void aUsersCommandIsWatchedOnTheVisibleGpusEvenWithoutCuda() throws IOException {
        JsonNode run = rig.json(
                DOUBLES
                        + "GPU_DOUBLE=no-cuda,busy=0:0:0 CUDA_VISIBLE_DEVICES=GPU-222,0,9,2 balefs bench ladder src --repeats 1 --json -- ls {}");

        assertThat(run.requiredAt("/cases/0/gpus").fieldNames())
                .toIterable()
                .containsExactly(uuid("GPU", 2), uuid("GPU", 1));
        assertThat(run.required("notes").toString())
                .contains("GPUs that stayed idle are left out of utilization and GPU hours: 2 of 2");
        assertThat(run.required("headline").asText()).isEqualTo("seconds");
    }

    @ParameterizedTest
    @CsvSource({"fine, available", "no-gds, nvidia-fs driver is not loaded", "refuse-file, filesystem is not supported"
    })
    void gpuDirectStorageIsMeasuredOrItsAbsenceExplained(String script, String expected) throws IOException {
        rig.ok(BenchTest.MAKE_MODELS);

        JsonNode run = rig.json(DOUBLES + "GPU_DOUBLE=" + script
                + " balefs bench load model.safetensors --loaders 2 --repeats 1 --json");

        assertThat(run.required("gpudirect_storage").asText()).endsWith(expected);
        assertThat(run.requiredAt("/settings/into").asText()).isEqualTo("GPU memory");
        assertThat(run.required("cases").findValuesAsText("name").contains("GPUDirect Storage, 2 loaders"))
                .isEqualTo(script.equals("fine"));
    }

    @Test
    void diagnoseAndExperimentsSampleTheJobsGpu() throws IOException {
        String gpu = DOUBLES + "CUDA_VISIBLE_DEVICES=0 ";
        assertThat(
                        rig.ok(
                                gpu
                                        + "nice -n -15 balefs diagnose -- timeout --preserve-status 2 sh -c 'trap exit TERM; while :; do :; done'"))
                .contains("Bound by input", "The GPUs had 30.0 % utilization");
        JsonNode run = rig.json("printf 'results = \"out\"\\narms.a.share = 0' >e.toml; " + gpu
                + "balefs run --experiment e.toml src -- sleep 2; cat out/*");
        assertThat(run.get("gpu_utilization_percent").asDouble()).isCloseTo(30, within(1e-6));
        assertThat(run.at("/gpus/0").asText()).isEqualTo(uuid("GPU", 3));
    }
}
