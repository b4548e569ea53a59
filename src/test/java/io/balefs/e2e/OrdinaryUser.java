package io.balefs.e2e;

import java.io.IOException;
import java.nio.file.Files;

/** Runs scripts as a second user, in a mount namespace where /dev/fuse has the mode that distributions give it. */
final class OrdinaryUser {
    private final Rig rig;

    /** Installs balefs where anyone can run it, and gives the user the directories mnt and cache. */
    OrdinaryUser(Rig rig) throws IOException {
        this.rig = rig;
        Rig.requireRoot();
        rig.ok("""
                mkdir -p app/target dev cache && cp -a $PROJECT/bin app && cp -a $PROJECT/target/lib app/target
                chmod -R a+rX app
                chown 61234 mnt cache""");
    }

    /** Runs {@code setUp} as root and then {@code script} as the second user, both in a new mount namespace. */
    Rig.Run run(String setUp, String script) throws IOException {
        Files.writeString(rig.path("script"), "PATH=$PWD/app/bin:/usr/bin:/bin\n" + script);
        // fusermount3 wants a name for the user.
        return rig.sh("""
                (cat /etc/passwd; echo other:x:61234:61234::/:/bin/sh) >passwd
                unshare -m sh -ec 'mount --bind passwd /etc/passwd
                mount -t tmpfs tmpfs dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse
                """ + setUp + "\n" + Rig.AS_STRANGER + "sh -e script'");
    }
}
