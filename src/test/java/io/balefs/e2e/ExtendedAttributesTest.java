package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tools that copy extended attributes find none on a read-only mount, apart from a shared mount's ACLs. */
final class ExtendedAttributesTest {
    private static final String COPY = """
            tar --xattrs -cf copy.tar mnt
            cp -a mnt by-cp
            python3 -c 'import os, shutil
            shutil.copytree("mnt", "by-python", symlinks=True)
            print([os.listxattr("mnt/" + name, follow_symlinks=False) for name in (".", "plain", "shared", "link")])'""";

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeFiles() throws IOException {
        rig.ok("echo 1 >src/plain; echo 2 >src/shared; setfacl -m u:61234:r src/shared; ln -s shared src/link");
    }

    @ParameterizedTest
    @ValueSource(strings = {"kernel", "jnr-fuse"})
    void toolsFindNoneAndDoNotComplain(String transport) throws IOException {
        rig.ok("balefs mount src mnt --transport " + transport);

        assertThat(rig.sh(COPY)).isEqualTo(new Rig.Run(0, "[[], [], [], []]", ""));
        assertThat(rig.figure("/kernel_requests/getxattr")).isLessThan(2);
        assertThat(rig.figure("/source_load/calls/xattr")).isLessThan(5);
    }

    @Test
    void aSharedMountListsTheAclsThatItServes() throws IOException {
        Rig.requireRoot();
        rig.ok("balefs mount src mnt --allow-other");

        assertThat(rig.sh(COPY)).isEqualTo(new Rig.Run(0, "[[], [], ['system.posix_acl_access'], []]", ""));
        assertThat(rig.ok("getfacl -n by-python/shared")).contains("user:61234:r--");
    }
}
