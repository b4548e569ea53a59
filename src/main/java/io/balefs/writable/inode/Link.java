package io.balefs.writable.inode;

import io.balefs.sys.Name;

/** A name in the directory with that node id. */
public record Link(long parent, Name name) {}
