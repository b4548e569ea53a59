// The resource limits that the daemon runs under.
#pragma once

// Raises this process's soft limits to its hard limits. Returns NULL if the daemon can work within them, and otherwise
// a message that names the limit that is too low.
const char *raise_limits(void);

// Undoes raise_limits(), so that a job gets the limits that it was started with.
void restore_limits(void);

// Lists the limits that can keep a JVM from starting, with their values.
const char *describe_limits(void);
