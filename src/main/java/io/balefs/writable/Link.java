package io.balefs.writable;

import io.balefs.sys.Name;

/** A name in the directory with that node id. */
record Link(long parent, Name name) {}
