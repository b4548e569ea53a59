package io.balefs.measure.diagnose;

import io.balefs.sys.LocalPaths;

/** A file argument of the form {@code [LABEL=]FILE}. */
record LabelledPath(RunLabel label, String path) {
    /**
     * An argument that names an existing file has no label, even if it contains "=". Otherwise the label is the longest
     * prefix that ends before an "=" and is a valid label, because a label can contain "=" too, as in "nodes=4".
     */
    static LabelledPath parse(String argument) {
        if (!LocalPaths.exists(argument)) {
            for (int split = argument.lastIndexOf('='); split > 0; split = argument.lastIndexOf('=', split - 1)) {
                RunLabel label = RunLabel.parse(argument.substring(0, split));
                if (label != null) {
                    return new LabelledPath(label, argument.substring(split + 1));
                }
            }
        }
        return new LabelledPath(RunLabel.NONE, argument);
    }
}
