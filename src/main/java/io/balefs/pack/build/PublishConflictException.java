package io.balefs.pack.build;

import java.io.IOException;

/** Another packer has changed the pack since this run began, so the run must start again from the new pack. */
final class PublishConflictException extends IOException {
    PublishConflictException() {
        super("other packers kept publishing first");
    }
}
