package io.balefs.pack;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

final class LinkedPackPlaceTest {
    @ParameterizedTest
    @CsvSource({
        "set/train/cat,      set/train/dog,            false",
        "set/images,         set/images/more,          false",
        "vehicles/train,     vehicles/test_tube,       false",
        "shapes/blobs,       shapes/rings,             false",
        "model/snapshots/1,  model/blobs,              false",
        "set/train/cat,      set/train/cat.balefs,     true",
        "full,               other,                    true",
        "set/train,          set/val,                  true",
        "set/train,          set/train/cat,            true",
        "coco/train2017,     coco/val2017,             true",
        "model/blobs,        model/snapshots,          true",
        "cache/files/md5,    cache/files/md5/00,       true"
    })
    void aPackGoesOnlyWhereItCannotPassForAClass(String linked, String other, boolean allowed, @TempDir Path top)
            throws IOException {
        Files.createDirectories(top.resolve(linked));
        Files.createDirectories(top.resolve(other));

        assertThat(LinkedPackPlace.mayBeBeside(top + "/" + linked, List.of(top + "/subset")))
                .isEqualTo(allowed);
    }
}
