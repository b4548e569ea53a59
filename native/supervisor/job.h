#pragma once

// Carries out `balefs run`, and returns the job's exit status.
int run_job(char **command);
