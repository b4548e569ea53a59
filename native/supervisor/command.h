// Turns a process into the user's command.
#pragma once

// Records the signal mask and the dispositions that the command must get back, and installs the runner's own.
void save_signal_state(void);

// Gives this process the signal mask that it was started with.
void restore_signal_mask(void);

// Runs `command` in place of this process. `roots` are the paths at which the command finds its sources. They go into
// $BALEFS_ROOT, $BALEFS_ROOT_2 and so on, and replace {}, {root2} and so on in the command. Both lists end with NULL.
_Noreturn void become(char **roots, char **command);
