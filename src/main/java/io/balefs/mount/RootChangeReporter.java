package io.balefs.mount;

import io.balefs.source.RootListener;
import io.balefs.sys.Fd;
import io.balefs.util.Warnings;
import java.util.function.Consumer;

/** Passes on a source's root that has been opened again, and warns when the source's path cannot be followed. */
final class RootChangeReporter implements RootListener {
    private static final String LOST_WARNING = "source_lost";

    private final String location;
    private final Consumer<Fd> onNewRoot;
    private final Warnings warnings;

    RootChangeReporter(String location, Consumer<Fd> onNewRoot, Warnings warnings) {
        this.location = location;
        this.onNewRoot = onNewRoot;
        this.warnings = warnings;
    }

    @Override
    public void reopened(Fd newRoot) {
        warnings.withdraw(LOST_WARNING);
        warnings.warn(
                "source_reopened",
                "the source " + location + " was mounted again or replaced; the mount now shows the new one");
        onNewRoot.accept(newRoot);
    }

    @Override
    public void found() {
        warnings.withdraw(LOST_WARNING);
    }

    @Override
    public void lost(String reason) {
        warnings.warn(
                LOST_WARNING,
                "THIS MOUNT MAY BE OUT OF DATE: it cannot follow the source " + location + ", because " + reason
                        + ". If that lasts, unmount and mount again");
    }
}
