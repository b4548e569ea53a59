package io.balefs.measure.gpu;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.util.UserError;
import java.lang.ref.WeakReference;
import org.junit.jupiter.api.Test;

public final class LibrariesTest {
    /** Any library will do. jnr-ffi needs a public interface. */
    public interface CLibrary {
        int getpid();
    }

    @Test
    void aLibraryStaysLoadedWhenItsUserHasDroppedIt() throws UserError {
        WeakReference<CLibrary> dropped = new WeakReference<>(Libraries.load(CLibrary.class, "libc.so.6"));

        System.gc();

        assertThat(dropped.get()).isSameAs(Libraries.load(CLibrary.class, "libc.so.6"));
    }
}
