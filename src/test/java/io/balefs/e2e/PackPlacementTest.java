package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Which packs {@code pack}, {@code verify} and {@code doctor} use: in a store, of an ancestor, and behind symlinks. */
final class PackPlacementTest {
    private static final String SNAPSHOT = "data/hub/models--a--b/snapshots/1";
    private static final String BLOBS = "data/hub/models--a--b/blobs";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeDatasets() throws IOException {
        rig.buildOnce("data", () -> rig.ok("""
                cd data; mkdir -p set/train/cat set/val mix hub/models--a--b/{blobs,snapshots/1}
                for name in train/cat/1 train/cat/2 val/1; do echo $name >set/$name; done
                echo weights >hub/models--a--b/blobs/aa; ln -s ../../blobs/aa hub/models--a--b/snapshots/1/model.bin
                ln -s ../hub/models--a--b/snapshots/1 mix/model; ln -s ../set/train mix/train; ln -s /bin/sh mix/sh"""));
    }

    private String path(String relative) {
        return rig.path(relative).toString();
    }

    private List<String> packs() throws IOException {
        return rig.ok("find data -name '*.balefs' | sort").lines().toList();
    }

    @Test
    void packAndDoctorSayWhereLinksLead() throws IOException {
        String said = rig.ok("balefs-in-process pack data/mix --pack-dir store");
        JsonNode doctor = rig.json("BALEFS_PACK_DIR=store balefs doctor data/mix --json");

        assertThat(said)
                .contains(
                        "3 symlinks lead outside the source: 1 to " + path(SNAPSHOT) + ", 1 to "
                                + path("data/set/train") + ", 1 elsewhere.",
                        "add --follow-links");
        assertThat(doctor.requiredAt("/outside_links/count").asInt()).isEqualTo(3);
        assertThat(doctor.required("checks").toString())
                .contains(path("store") + path("data/mix.balefs") + " has 1 shard", "pack --follow-links");
        assertThat(doctor.required("settings").toString())
                .contains(
                        "{\"name\":\"pack-dir\",\"value\":\"store\",\"origin\":\"BALEFS_PACK_DIR\"}",
                        "{\"name\":\"ttl\",\"value\":\"60s\",\"origin\":\"built in\"}");
    }

    @Test
    void followingLinksPacksWhatNoPackCovers() throws IOException {
        rig.ok("balefs-in-process pack data/set --pack-dir store");

        JsonNode report = rig.json("balefs-in-process pack data/mix --follow-links --pack-dir store --json");

        assertThat(report.required("state").asText()).isEqualTo("published");
        assertThat(report.required("linked_packs").findValuesAsText("source"))
                .containsExactly(path(SNAPSHOT), path("data/set/train"), path(BLOBS));
        assertThat(report.required("linked_packs").findValuesAsText("state"))
                .containsExactly("published", "covered", "published");
        assertThat(report.toString()).doesNotContain("Hugging Face");
        assertThat(packs()).isEmpty();
        assertThat(rig.ok("balefs-in-process verify --deep --pack-dir store " + BLOBS))
                .contains("matches its source");
        assertThat(rig.json("balefs-in-process pack data/mix --follow-links --pack-dir store --json")
                        .findValuesAsText("state"))
                .containsExactly("unchanged", "unchanged", "covered", "unchanged");
    }

    @Test
    void aLinkedDirectoryThatCannotBePackedDoesNotStopTheOthers() throws IOException {
        String inTheWay = "store" + path(SNAPSHOT) + ".balefs";

        Rig.Run run = rig.sh("mkdir -p " + inTheWay + "; touch " + inTheWay + "/notes\n"
                + "balefs-in-process pack data/mix --follow-links --pack-dir store");

        assertThat(run.status()).isEqualTo(1);
        assertThat(run.err()).contains(path(SNAPSHOT) + ", which links lead to, was not packed", "not a pack");
        assertThat(run.out()).contains("Packed 2 files", "train.balefs");
    }

    @Test
    void noPackIsPutAmongAnotherDatasetsClasses() throws IOException {
        Rig.Run run = rig.sh("ln -s ../data/set/train/cat src/cat; balefs-in-process pack src --follow-links");

        assertThat(run.status()).isEqualTo(1);
        assertThat(run.err()).contains("cat.balefs for one more class", "--pack-dir");
        assertThat(packs()).isEmpty();
        assertThat(rig.ok("balefs-in-process pack src --follow-links --pack-dir store"))
                .contains("Packed 2 files", "store" + path("data/set/train/cat.balefs"));
    }

    @Test
    void aStoreInsideTheSourceIsPassedOver() throws IOException {
        rig.ok("balefs-in-process pack data/set --pack-dir data/set/packs");

        assertThat(packs()).containsExactly("data/set.balefs");
    }

    @Test
    void aRepackRecordsThatUnchangedLinksNowLeadElsewhere() throws IOException {
        rig.ok("ln -s ../door src/link; ln -s data/set/val door");
        String pack = "balefs-in-process pack src --json";
        assertThat(rig.json(pack).findValuesAsText("path")).containsExactly(path("data/set/val"));

        rig.ok("ln -sfn data/set/train door; " + pack);

        assertThat(rig.json("cat src.balefs/manifest.json").findValuesAsText("path"))
                .containsExactly(path("data/set/train"));
    }

    @Test
    void aSubdirectoryIsPointedToItsAncestorsPackUnlessOneInsists() throws IOException {
        rig.ok("balefs-in-process pack data/set");

        assertThat(rig.ok("balefs-in-process pack data/set/train"))
                .contains("already in the pack " + path("data/set.balefs"), "balefs pack " + path("data/set") + ".");
        Rig.Run asksForMore = rig.sh("balefs pack data/set/train --all");
        assertThat(asksForMore.status()).isEqualTo(1);
        assertThat(asksForMore.err()).contains("were not applied", "add --packs " + path("data/set/train.balefs"));
        assertThat(packs()).containsExactly("data/set.balefs");

        rig.ok("balefs-in-process pack data/set/train --packs data/set/train.balefs");
        assertThat(rig.ok("balefs-in-process pack data/set/train")).contains("train.balefs is up to date");
    }

    @Test
    void aSubdirectoryIsVerifiedAgainstItsPartOfTheAncestorsPack() throws IOException {
        rig.ok("balefs-in-process pack data/set; echo new >data/set/val/2; echo changed >data/set/val/1");

        JsonNode train = rig.json("balefs-in-process verify data/set/train --deep --json");
        Rig.Run val = rig.sh("balefs-in-process verify data/set/val --packs data/set.balefs");

        assertThat(train.required("pack").asText()).isEqualTo(path("data/set.balefs"));
        assertThat(train.required("entries").asInt()).isEqualTo(5);
        assertThat(train.required("stands_alone").asBoolean()).isFalse();
        assertThat(val.status()).isEqualTo(1);
        assertThat(val.out())
                .contains("Added to the source: 1\n  2", "Changed in the source: 1\n  1")
                .contains("balefs pack " + path("data/set") + " updates it");
        assertThat(rig.ok("balefs-in-process pack data/set/val")).contains("no longer matches");
        assertThat(rig.ok("balefs doctor data/set/train")).containsPattern("ok +pack .*, the pack of .*/set, has 1");
    }

    @Test
    void aDefaultCacheInsideASecondSourceIsRefusedBeforeItIsMade() throws IOException {
        Rig.Run run = rig.sh("BALEFS_CACHE_DIR=data/set/cache balefs run data/mix data/set -- true");

        assertThat(run.status()).isEqualTo(1);
        assertThat(run.err()).contains("is inside the source", path("data/set"));
        assertThat(rig.path("data/set/cache")).doesNotExist();
    }

    @Test
    void defaultsReachEveryCommandAndASuccessorKeepsThem() throws IOException {
        Rig.Run run = rig.sh("""
                export XDG_CONFIG_HOME=$PWD/config; mkdir -p config/balefs
                printf '%s\\n' 'pack-dir = "$TMPDIR/store"' 'ttl = "7s"' 'writable = true' >config/balefs/defaults.toml
                balefs pack data/set; BALEFS_CACHE_DIR=local balefs mount data/set mnt
                echo 'ttl = "9s"' >config/balefs/defaults.toml; balefs restart mnt; ls local""");

        assertThat(run.status()).as(run.err()).isZero();
        assertThat(run.err()).contains("warning: " + path("config/balefs/defaults.toml") + ": writable belongs to");
        assertThat(run.out()).contains("index-v1");
        assertThat(rig.path("tmp/store" + path("data/set.balefs/manifest.json")))
                .exists();
        assertThat(rig.figure("/ttl_seconds")).isEqualTo(7);
        assertThat(packs()).isEmpty();
    }
}
