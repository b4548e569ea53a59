package io.balefs.pack.build;

import io.balefs.pack.LinkSummary;
import io.balefs.pack.Manifest;
import io.balefs.pack.OutsideLinks;
import io.balefs.pack.PackEntry;
import io.balefs.pack.work.OrderedExecutor;
import io.balefs.source.PosixSource;
import java.io.IOException;

/** Follows all the symlinks that a run has packed, to record in the manifest which of them lead outside the source. */
final class LinkCount {
    private LinkCount() {}

    static LinkSummary of(PosixSource source, MemberTable members, EntryTable entries) throws IOException {
        OutsideLinks links = new OutsideLinks(source);
        try (OrderedExecutor executor = OrderedExecutor.start()) {
            members.forEach(member -> {
                PackEntry entry = member instanceof Member.Leaf leaf
                        ? entries.find(leaf.directory(), leaf.path().name())
                        : null;
                if (entry != null && entry.attributes().isSymlink()) {
                    executor.submit(() -> links.add(member.path(), entry.target()));
                }
            });
            executor.finish();
        }
        return links.summary();
    }

    /**
     * Whether a manifest is worth replacing for its links alone. Links can come to lead elsewhere while the source stays
     * as it was. A manifest without a record is left alone if there is nothing to record, and a sample replaces no record.
     */
    static boolean outdates(Manifest manifest, Manifest.Links now) {
        Manifest.Links before = manifest.links();
        if (before == null || before.outside().count() == 0) {
            return now.outside().count() > 0;
        }
        return now.outside().complete() && !now.equals(before);
    }
}
