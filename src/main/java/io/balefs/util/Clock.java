package io.balefs.util;

/** The time by which freshness is judged. Tests use a clock that they can advance. */
public interface Clock {
    Clock SYSTEM = new Clock() {
        private final long origin = System.nanoTime() - 1;

        @Override
        public long nanos() {
            return System.nanoTime() - origin;
        }

        @Override
        public long epochMillis() {
            return System.currentTimeMillis();
        }
    };

    /** Monotonic, and always above 0. */
    long nanos();

    long epochMillis();
}
