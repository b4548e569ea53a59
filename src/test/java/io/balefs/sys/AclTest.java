package io.balefs.sys;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import org.junit.jupiter.api.Test;

class AclTest {
    private static final byte[] GPFS_FORMAT = {1, 2, 3, 4};

    @Test
    void anNfs4AclIsOpaqueWhenItNamesSomeoneOrCannotBeParsed() throws IOException {
        assertThat(isOpaque(Map.of())).isFalse();
        assertThat(isOpaque(Map.of(Acl.NFS4, nfs4("OWNER@", "GROUP@", "EVERYONE@"))))
                .isFalse();
        assertThat(isOpaque(Map.of(Acl.NFS4, nfs4("OWNER@", "alice@example.org"))))
                .isTrue();
        assertThat(isOpaque(Map.of(Acl.NFS4, Arrays.copyOf(nfs4("OWNER@"), 10))))
                .isTrue();
    }

    @Test
    void aGpfsAclIsOpaqueUnlessItsStandardFormShowsOnlyTheMode() throws IOException {
        assertThat(isOpaque(Map.of(Acl.GPFS_NFS4, GPFS_FORMAT))).isTrue();
        assertThat(isOpaque(Map.of(Acl.GPFS_NFS4, GPFS_FORMAT, Acl.NFS4, nfs4("1234"))))
                .isTrue();
        assertThat(isOpaque(Map.of(Acl.GPFS_NFS4, GPFS_FORMAT, Acl.NFS4, nfs4("OWNER@"))))
                .isFalse();
    }

    @Test
    void einvalMeansThatTheFileHasNoAclOfThatName() throws IOException {
        assertThat(Acl.isOpaque(name -> fail(Errno.EINVAL))).isFalse();
        assertThat(Acl.isOpaque(name -> name.equals(Acl.GPFS_NFS4) ? GPFS_FORMAT : fail(Errno.EINVAL)))
                .isTrue();
    }

    @Test
    void anyOtherErrorIsNotTakenForAMissingAcl() {
        assertThatThrownBy(() -> Acl.isOpaque(name -> name.equals(Acl.GPFS_NFS4) ? fail(Errno.EIO) : new byte[0]))
                .isInstanceOfSatisfying(
                        ErrnoException.class, e -> assertThat(e.errno()).isEqualTo(Errno.EIO));
    }

    private static boolean isOpaque(Map<String, byte[]> xattrs) throws IOException {
        return Acl.isOpaque(name -> xattrs.getOrDefault(name, new byte[0]));
    }

    private static byte[] fail(int errno) throws ErrnoException {
        throw new ErrnoException(errno);
    }

    /** An ACL in XDR with one entry for each principal. */
    private static byte[] nfs4(String... principals) {
        ByteBuffer out = ByteBuffer.allocate(256).putInt(principals.length);
        for (String principal : principals) {
            byte[] text = principal.getBytes(UTF_8);
            out.putInt(0).putInt(0).putInt(1).putInt(text.length).put(Arrays.copyOf(text, (text.length + 3) & ~3));
        }
        return Arrays.copyOf(out.array(), out.position());
    }
}
