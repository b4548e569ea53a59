#pragma once

// Reads the arguments of `balefs run` for the case that the JVM, which normally reads them, cannot start. Returns what
// to run on the raw path, in the form that job.c describes, or NULL if the arguments do not ask for a fallback.
char **fallback_from_arguments(char **arguments);
