// The supervisor's table of mounts, each with its mount point and the descriptors that are kept for the next daemon.
#pragma once

#include <stdbool.h>

// What a kept descriptor is for. io.balefs.mount.supervisor.Supervisor.Role has the same numbers. A job's NAMESPACE
// belongs to no mount, and is not in this table.
enum role { CONNECTION, SOURCE, SLOT_LOCK, NAMESPACE, MEMORY, ROLE_COUNT };

void add_mount(int id, const char *mount_point);

// Takes over the descriptor, and closes the one that had its role before.
void keep_descriptor(int id, enum role role, int fd);

// What is left to do at a mount point. A mount in a job's namespace ends with that namespace. Outside the namespace its
// path is the source's, where a look could wait for a stalled filesystem.
enum tidying { LEAVE_ALONE, DETACH, DETACH_AND_REMOVE_IF_PRIVATE };

// Closes the descriptors of a mount that has ended, and tidies its mount point.
void remove_mount(int id, enum tidying tidying);
void remove_all_mounts(enum tidying tidying);

// Call this in a new daemon before exec. It lets the kept descriptors pass exec, and lists them in BALEFS_KEPT.
void hand_over_descriptors(void);

// Whether some mount has not been unmounted yet.
bool has_live_mount(void);

// Whether a successor could serve every mount. It cannot serve one whose connection only libfuse had.
bool has_every_connection(void);

// The mount points, separated by commas, for a message.
const char *describe_mounts(void);
