package io.balefs.e2e;

/** Makes mounts use no more of FUSE than Linux 4.18 has. */
final class OldKernel {
    /** The start of a script. Linux 4.18 offers the INIT flags up to FUSE_ABORT_ERROR, which is bit 21. */
    static final String IMITATE = "export BALEFS_JAVA_OPTS+=' -Dbalefs.test.initFlags=3fffff'; ";

    private OldKernel() {}
}
