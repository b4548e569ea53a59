package io.balefs.cli.measure;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.balefs.measure.report.Environment;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Run;
import io.balefs.measure.report.TextReport;
import io.balefs.measure.report.Tone;
import io.balefs.measure.sizing.Sizing;
import io.balefs.measure.sizing.SizingReport;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import picocli.CommandLine;

class SizeTest {
    private static SizingReport size(String flags) {
        SizeOptions options = CommandLine.populateCommand(new SizeOptions(), flags.split(" ", -1));
        assertThat(options.requirements().problem()).isNull();
        return Sizing.of(options.requirements());
    }

    @ParameterizedTest
    @CsvSource({
        "--sample-size 8KB --batch 4 --steps-per-second 2, read_bytes_per_second_per_gpu, 64e3",
        "--sample-size 200KB --batch 64 --steps-per-second 10, read_bytes_per_second_per_gpu, 128e6",
        "--sample-size 602KB --frames 32 --batch 4 --steps-per-second 3, read_bytes_per_second_per_gpu, 231e6",
        "--gpus 8 --sample-size 200KB --batch 64 --steps-per-second 10, read_bytes_per_second, 1228.8e6",
        "--gpus 8 --sample-size 200KB --batch 64 --steps-per-second 10, metadata_operations_per_second, 20480",
        "--gpus 8 --sample-size 200KB --batch 64 --steps-per-second 10, packed_metadata_operations_per_second, 15.26",
        "--parameters 70B, checkpoint_bytes, 980e9",
        "--parameters 70e9 --bytes-per-parameter 7.2, checkpoint_bytes, 504e9",
        "--parameters 70B --bytes-per-parameter 7.2 --gpus 1024, checkpoint_bytes_per_gpu, 492e6",
        "--parameters 70B --bytes-per-parameter 7.2 --write-window 30s, burst_write_bytes_per_second, 16.8e9",
        "--parameters 70B --write-window 20s --checkpoint-interval 10m, gpu_time_lost_percent, 3.333",
        "--checkpoint-size 1TB --checkpoint-interval 10m, written_bytes_per_day, 144e12",
        "--replicas 16 --model-size 140GB --load-window 60s, load_bytes_per_second, 37.33e9",
        "--serving --replicas 16 --parameters 70B, load_bytes_per_second, 37.33e9",
        "--dataset-size 100TB --checkpoint-size 1TB --keep-checkpoints 4, hot_tier_bytes, 130e12",
        "--dataset-size 100TB --total-size 1PB, object_storage_bytes, 900e12",
        "--gpus 64 --checkpoint-size 1TB, storage_hosts, 6",
        "--gpus 512 --checkpoint-size 12TB, storage_hosts, 16",
        "--gpus 512 --checkpoint-size 12TB --host-ports 2, storage_hosts, 10",
        "--gpus 512 --checkpoint-size 12TB --host-ports 2, fabric_ports, 84",
        "--gpus 512 --checkpoint-size 12TB, usable_capacity_percent, 75",
        "--gpus 512 --checkpoint-size 12TB, raw_capacity_bytes, 60e12",
        "--dataset-size 1TB --sample-size 100KB, node_cache_bytes, 1.009e12"
    })
    void workedExamplesGiveTheirKnownResults(String flags, String key, double expected) {
        Map<String, Object> json = size(flags).toReport().findings;
        assertThat(((Number) json.get(key)).doubleValue()).isCloseTo(expected, withinPercentage(0.1));
        assertThat(((Map<?, ?>) json.get("formulas")).get(key)).isNotNull();
    }

    @ParameterizedTest
    @CsvSource({
        "--gpus 32, nfs, false, Plain NFS",
        "--gpus 48, either, false, measure NFS",
        "--gpus 64, parallel, false, A 4+2 stripe needs 6 hosts",
        "--gpus 512 --serving, nfs, false, serving weights only",
        "--gpus 1024, parallel, false, would be 16 to 32 for 128 servers",
        "--gpus 64 --protection 6+2 --hosts 7, parallel, true, needs 8 hosts",
        "--gpus 64 --protection 8+2, parallel, false, and 10 for the stripe",
        "--gpus 64 --hosts 8 --racks 4, parallel, false, loses 2 hosts",
        "--gpus 64 --hosts 8 --racks 3, parallel, true, Spread them over 4 racks"
    })
    void adviceAndChecksFollowTheClusterSize(String flags, String filesystem, boolean problem, String words)
            throws IOException {
        SizingReport report = size(flags);
        assertThat(report.toReport().findings).containsEntry("filesystem", filesystem);
        assertThat(report.hasProblem()).isEqualTo(problem);
        Run run = report.toReport().finish(Metric.SECONDS, Environment.capture(1, List.of(), ""));
        assertThat(String.join("\n", new TextReport(run, TextReport.ANY_WIDTH).lines()))
                .contains(words);
        assertThat(new TextReport(run, 80).lines()).allMatch(line -> line.length() <= 80);
        assertThat(run.summary().tone() == Tone.BAD).isEqualTo(problem);
    }
}
