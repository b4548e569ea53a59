package io.balefs.mount;

import io.balefs.sys.FdStreams;
import java.io.IOException;
import java.util.Optional;

/** Finds the setting that keeps a job from getting a namespace, and says how to change it. */
public final class NamespaceAdvice {
    public static final NamespaceAdvice SYSTEM = new NamespaceAdvice("/proc/sys");

    private static final String APPARMOR = "kernel.apparmor_restrict_unprivileged_userns";
    private static final String DEBIAN = "kernel.unprivileged_userns_clone";

    private final String sysctlDirectory;

    NamespaceAdvice(String sysctlDirectory) {
        this.sysctlDirectory = sysctlDirectory;
    }

    /**
     * One or two sentences about a failure, or nothing if its cause is not a known setting.
     *
     * @param failure the step and the error, as native/supervisor/namespace.c words them
     */
    public Optional<String> remedy(String failure) {
        if (!failure.contains(" namespace: ")) {
            return Optional.empty();
        }
        if (failure.endsWith("No space left on device")) {
            return Optional.of(
                    "An administrator can allow namespaces by raising sysctl user.max_user_namespaces and user.max_mnt_namespaces.");
        }
        if (!failure.endsWith("Permission denied") && !failure.endsWith("Operation not permitted")) {
            return Optional.empty();
        }
        if (hasValue(DEBIAN, "0")) {
            return Optional.of("An administrator can allow user namespaces with sysctl " + DEBIAN + "=1.");
        }
        // AppArmor lets the namespace be made, and then denies every capability in it.
        if (hasValue(APPARMOR, "1")) {
            return Optional.of("AppArmor restricts user namespaces here (" + APPARMOR
                    + " is 1); an administrator can exempt balefs by installing its share/balefs/apparmor-profile.");
        }
        return Optional.of("A container or a security policy forbids namespaces here.");
    }

    private boolean hasValue(String setting, String value) {
        try {
            return FdStreams.readText(sysctlDirectory + "/" + setting.replace('.', '/'))
                    .strip()
                    .equals(value);
        } catch (IOException e) {
            return false; // this kernel has no such setting
        }
    }
}
