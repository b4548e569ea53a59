package io.balefs.sys;

import java.io.IOException;

/** An error worded for the user: the cause and, where there is one, the next step. */
public final class Failure extends IOException {
    public Failure(String message) {
        super(message);
    }

    public Failure(String what, Throwable cause) {
        super(what + ": " + cause.getMessage(), cause);
    }
}
