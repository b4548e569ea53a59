package io.balefs.writable;

import io.balefs.sys.Credentials;

/** The user for whom a request is made, and the id of the application's thread that waits for the answer. */
public record Caller(Credentials user, int thread) {}
