package io.balefs.sys;

import java.util.Map;
import jnr.ffi.LibraryLoader;
import jnr.ffi.LibraryOption;

/**
 * The C library. Pointers travel as {@code long}, so that a call allocates nothing. Only 64-bit x86 and Arm are
 * supported; on both, variadic functions take integer arguments the way fixed ones do.
 *
 * <p>No function here may have exactly six parameters. jnr-ffi 2.2.19 compiles a trampoline for up to six, and takes the
 * sixth from the wrong stack slot (X86_64StubCompiler). An unused seventh sends the call through libffi instead.
 */
public interface Libc {
    Libc C = LibraryLoader.loadLibrary(Libc.class, Map.of(LibraryOption.LoadNow, true), "libc.so.6");

    long syscall(long number, long a, long b, long c, long d, long e, long f);

    int openat(int directory, long path, int flags, int mode);

    int close(int fd);

    long read(int fd, long buffer, long length);

    long write(int fd, long buffer, long length);

    long pread(int fd, long buffer, long length, long offset);

    long pwrite(int fd, long buffer, long length, long offset);

    long mmap(long address, long length, int protection, int flags, int fd, long offset, long unused);

    long realpath(long path, long resolved);

    long strerror(int errno);

    long getenv(long name);

    int posix_spawnp(long pid, long file, long actions, long attributes, long arguments, long environment, long unused);

    int posix_spawn_file_actions_init(long actions);

    int posix_spawn_file_actions_adddup2(long actions, int from, int to);

    int posix_spawn_file_actions_destroy(long actions);
}
