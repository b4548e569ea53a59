#pragma once

// Carries out the commands on standard input until it ends, and returns the exit status.
int fill(void);
