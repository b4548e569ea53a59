package io.balefs.vfs;

import io.balefs.cache.chunk.Blob;
import io.balefs.source.SourcePath;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.GroupView;
import io.balefs.vfs.api.SharedName;
import io.balefs.vfs.api.Sighting;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Hands the requests of other members to a {@code Vfs}'s components. */
final class VfsGroupView implements GroupView {
    private final VfsComponents components;

    VfsGroupView(VfsComponents components) {
        this.components = components;
    }

    @Override
    public @Nullable Blob findBlob(SharedName name) throws IOException {
        return components.sharedBlobs.find(name);
    }

    @Override
    @MayRestart
    public @Nullable Sighting see(SourcePath directory, long maxAgeNanos) throws IOException {
        return components.sightings.see(directory, maxAgeNanos);
    }

    @Override
    public void hear(Change change) throws IOException {
        // A frozen mount stays as it is until a user refreshes it.
        if (components.isFrozenByUser && change.kind() != Change.Kind.REFRESHED) {
            return;
        }
        switch (change.kind()) {
            case FOUND, NAME_WRITTEN, EDITED -> components.heardChanges.recheck(change);
            case REFRESHED -> {
                components.lookForNewPacks();
                components.refresher.refresh(change.path());
            }
            case NEW_PACK -> components.packSwitcher.switchToNewPack();
        }
    }
}
