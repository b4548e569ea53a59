package io.balefs.pack;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.pack.LinkSummary.Destination;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class OutsideLinksTest {
    @TempDir
    Path root;

    @BeforeEach
    void useTheRealPath() throws IOException {
        root = root.toRealPath();
    }

    private String path(String relative) {
        return root.resolve(relative).toString();
    }

    private void file(String relative) throws IOException {
        Files.createDirectories(root.resolve(relative).getParent());
        Files.createFile(root.resolve(relative));
    }

    private void link(String relative, String target) throws IOException {
        Files.createDirectories(root.resolve(relative).getParent());
        Files.createSymbolicLink(root.resolve(relative), Path.of(target));
    }

    private LinkSummary links(String source, Manifest manifest) throws IOException {
        try (PosixSource opened = PosixSource.open(path(source), new SourceMetrics())) {
            return OutsideLinks.of(opened, manifest);
        }
    }

    private LinkSummary links(String source) throws IOException {
        return links(source, null);
    }

    private void snapshot() throws IOException {
        file("hub/model/blobs/aa");
        file("hub/model/blobs/bb");
        link("hub/model/snapshots/1/config.json", "../../blobs/aa");
        link("hub/model/snapshots/1/onnx/model.onnx", "../../../blobs/bb");
    }

    @Test
    void aSnapshotLeadsToItsBlobsAndItsRepositoryNowhere() throws IOException {
        snapshot();

        assertThat(links("hub/model/snapshots/1"))
                .isEqualTo(new LinkSummary(2, List.of(new Destination(path("hub/model/blobs"), 2)), true));
        assertThat(links("hub/model")).isEqualTo(LinkSummary.NONE);
    }

    @Test
    void chainsAreFollowedAsTheKernelFollowsThem() throws IOException {
        snapshot();
        file("src/plain");
        link("alias", "hub/model/snapshots/1");
        link("src/first", "second");
        link("src/second", "../alias/config.json");
        link("src/dots", "../alias/../../blobs/bb"); // .. leaves the link's target, and not the link's directory
        link("door", "src");
        link("src/returns", path("door/plain"));
        link("src/broken", "../nothing");
        link("src/through-a-file", "../hub/model/blobs/aa/..");
        link("src/loop", "loop");

        assertThat(links("src").directories()).containsExactly(new Destination(path("hub/model/blobs"), 3));
        assertThat(links("src").strays()).isZero();
    }

    @Test
    void classFoldersAndHashFoldersGiveWayToTheirParent() throws IOException {
        for (String name : List.of("ab", "cd")) {
            file("repo/.dvc/cache/files/md5/" + name + "/0123");
            link("repo/data/" + name + ".jpg", path("repo/.dvc/cache/files/md5/" + name + "/0123"));
            file("full/" + name + "/0.jpg");
            link("subset/" + name, "../full/" + name);
        }

        assertThat(links("repo/data").paths()).containsExactly(path("repo/.dvc/cache/files/md5"));
        assertThat(links("subset").paths()).containsExactly(path("full"));
    }

    @Test
    void wholeDatasetsDoNotGiveWayToTheDirectoryOfAllDatasets() throws IOException {
        for (String name : List.of("coco", "imagenet")) {
            file("datasets/" + name + "/train/0.jpg");
            link("mix/" + name, "../datasets/" + name);
        }
        link("mix/one", "../datasets/coco/train/0.jpg");

        assertThat(links("mix").directories())
                .containsExactly(
                        new Destination(path("datasets/coco"), 2), new Destination(path("datasets/imagenet"), 1));
    }

    @Test
    void strayLinksAreCountedButChooseNothing() throws IOException {
        file("README");
        file("pyenv/bin/python");
        file("home/ann/notes");
        link("env/readme", "../README");
        link("env/up", "..");
        link("env/bin/python", path("pyenv/bin/python"));
        link("env/notes", path("home/ann/notes"));
        for (String target : List.of("/", "/usr", "/bin/sh", "/etc/passwd", "/dev/null", "/usr/share")) {
            link("env/system" + target.replace('/', '-'), target);
        }

        LinkSummary found = links("env");
        Fd.CWD.remove(Name.of(path("env"))); // JUnit would warn of each link out of its directory

        assertThat(found).isEqualTo(new LinkSummary(10, List.of(), true));
    }

    @Test
    void manyLinksToTheSourcesSiblingsChooseItsParent() throws IOException {
        for (int i = 0; i <= LinkDestinations.FEW; i++) {
            file("full/n" + i + "/0.jpg");
            link("full/subset/n" + i, "../n" + i);
        }

        assertThat(links("full/subset").paths()).containsExactly(path("full"));
    }

    @Test
    void theChoiceIsBoundedAndDoesNotDependOnTheOrder() {
        List<LinkResolver.End> ends = new ArrayList<>();
        for (int i = 0; i < 20_000; i++) {
            ends.add(new LinkResolver.End("/data/full/train/n" + i % 1000 + "/sample" + i + "/0.jpg", false));
        }
        for (int i = 0; i < 20; i++) {
            ends.add(new LinkResolver.End("/site" + i + "/labels/all.txt", false));
        }
        List<List<Destination>> choices = new ArrayList<>();
        for (int seed = 0; seed < 3; seed++) {
            Collections.shuffle(ends, new Random(seed));
            LinkDestinations destinations = new LinkDestinations("/data/subset", path -> false, path -> true);
            ends.forEach(destinations::add);
            choices.add(destinations.choose());
        }

        assertThat(choices).containsOnly(choices.get(0));
        assertThat(choices.get(0)).hasSize(LinkDestinations.FEW).contains(new Destination("/data/full/train", 20_000));
    }

    @Test
    void aLookAtALargeTreeIsCutShortButSeesEachBranch() throws IOException {
        for (String split : List.of("train", "val")) {
            for (int i = 0; i < 40 * 8; i++) {
                String name = split + "/n" + i % 40 + "/" + i;
                file(split + "-store/" + name);
                link("src/" + name, path(split + "-store/" + name));
            }
        }

        LinkSummary found = links("src");

        assertThat(found.paths()).containsExactly(path("train-store/train"), path("val-store/val"));
        assertThat(found.describe()).startsWith("at least " + LinkSample.MAX_LINKS + " symlinks lead outside");
    }

    @Test
    void aLookAtASlowSourceEndsEarly() throws IOException {
        snapshot();
        Clock racing = new Clock() {
            private long nanos;

            @Override
            public long nanos() {
                nanos += 60_000_000_000L;
                return nanos;
            }

            @Override
            public long epochMillis() {
                return 0;
            }
        };

        try (PosixSource source = PosixSource.open(path("hub/model/snapshots/1"), new SourceMetrics())) {
            assertThat(OutsideLinks.look(source, racing))
                    .isEqualTo(new LinkSummary(1, List.of(new Destination(path("hub/model/blobs"), 1)), false));
        }
    }

    private Manifest recording(String source, String directory) throws IOException {
        LinkSummary summary = new LinkSummary(77, List.of(new Destination(directory, 77)), true);
        Manifest plain = new Manifest(
                "0".repeat(32), new Manifest.Part("index", 0), List.of(), Manifest.Recipe.DEFAULT, "owner", true, 0);
        return Manifest.parse(
                plain.withLinks(new Manifest.Links(source, summary)).toJson());
    }

    @Test
    void aRecordIsUsedOnlyWhileItFits() throws IOException {
        snapshot();
        String source = "hub/model/snapshots/1";

        assertThat(links(source, recording(path(source), path("hub/model/blobs")))
                        .count())
                .isEqualTo(77);
        for (Manifest unfit : List.of(
                recording("/moved/from/here", path("hub/model/blobs")),
                recording(path(source), path("gone")),
                recording(path(source), "/etc"))) {
            assertThat(links(source, unfit).count()).isEqualTo(2);
        }
    }

    @Test
    void aRecordKeepsBytesThatAreNotText() throws IOException {
        assertThat(recording("/a\uDCFF", "/b\uDCFE\uD83D\uDE00")
                        .outsideLinksOf("/a\uDCFF")
                        .paths())
                .containsExactly("/b\uDCFE\uD83D\uDE00");
    }

    @Test
    void followingGoesOnThroughLinkedDirectoriesAndLeavesOutTheSources() throws IOException {
        snapshot();
        file("val/0.jpg");
        link("src/model", "../hub/model/snapshots/1");
        link("src/val", "../val");
        link("hub/model/blobs/back", path("src"));

        assertThat(OutsideLinks.follow(Stream.of("src", "val").map(this::path).toList(), this::links))
                .containsExactly(path("hub/model/blobs"), path("hub/model/snapshots/1"));
    }
}
