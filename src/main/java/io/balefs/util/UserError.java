package io.balefs.util;

import java.io.IOException;

/** An error worded for the user: the cause and, where there is one, the next step. */
public final class UserError extends IOException {
    public UserError(String message) {
        super(message);
    }

    public UserError(String what, Throwable cause) {
        super(what + ": " + cause.getMessage(), cause);
    }
}
