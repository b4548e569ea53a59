package io.balefs.cli.mount;

import static java.nio.charset.StandardCharsets.UTF_16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.entry;

import io.balefs.cli.mount.MountSettings.Setting;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.sys.Host;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import picocli.CommandLine;

class MountDefaultsTest {
    private final Map<String, String> environment = new HashMap<>();

    @TempDir
    Path root;

    private Path site;
    private Path own;

    @BeforeEach
    void placeTheFiles() throws IOException {
        site = root.resolve("site.toml");
        own = Files.createDirectories(root.resolve(".config/balefs")).resolve("defaults.toml");
        Files.createFile(site);
        environment.putAll(Map.of("BALEFS_DEFAULTS", site.toString(), "HOME", root.toString(), "USER", "ann"));
    }

    private MountSettings settings(String... arguments) throws IOException {
        MountCommand mount = new MountCommand();
        new CommandLine(mount).parseArgs(arguments);
        return mount.configuration.settings(mount.command, new MountDefaults(environment::get));
    }

    @Test
    void eachLayerWinsOverThoseBeforeIt() throws IOException {
        Files.writeString(site, "ttl = '1s'\ncheck-rate = 1\ncache-dir = '/1'\npack-dir = '/1'\ncache-size = '1G'");
        Files.writeString(own, "check_rate = 2\ncache_dir = '/2'\npack-dir = '/2'\ncache-size = '2G'");
        environment.putAll(Map.of("BALEFS_CACHE_DIR", "~/$3", "BALEFS_PACK_DIR", "/3"));
        Path config = Files.writeString(root.resolve("one.toml"), "pack-dir = '/4'\ncache-size = '4G'");

        MountSettings settings = settings("--config", config.toString(), "--cache-size", "5G");

        assertThat(settings.find(MountOption.TTL)).contains(new Setting(List.of("1s"), site.toString()));
        assertThat(settings.find(MountOption.CHECK_RATE)).contains(new Setting(List.of("2"), own.toString()));
        assertThat(settings.find(MountOption.CACHE_DIR))
                .contains(new Setting(List.of(root + "/$3"), "BALEFS_CACHE_DIR"));
        assertThat(settings.find(MountOption.PACK_DIR)).contains(new Setting(List.of("/4"), config.toString()));
        assertThat(settings.find(MountOption.CACHE_SIZE)).contains(new Setting(List.of("5G"), "command line"));
        assertThat(settings.problems()).isEmpty();
    }

    @Test
    void theFilesAreWhereTheEnvironmentSays() throws IOException {
        environment.remove("BALEFS_DEFAULTS");
        environment.put("XDG_CONFIG_HOME", "/xdg");
        assertThat(new MountDefaults(environment::get).files())
                .containsExactly("/etc/balefs/defaults.toml", "/xdg/balefs/defaults.toml");

        Files.writeString(own, "ttl = '1s'");
        environment.putAll(Map.of("XDG_CONFIG_HOME", "relative", "BALEFS_DEFAULTS", root + "/missing"));
        assertThat(settings().options()).containsOnlyKeys("ttl");
        assertThat(settings().problems()).singleElement().asString().contains("cannot read " + root + "/missing");

        environment.putAll(Map.of("BALEFS_DEFAULTS", "none", "BALEFS_PACK_DIR", "/packs"));
        assertThat(settings().options()).isEmpty();
    }

    @Test
    void aFlagTurnsOffOrDisplacesADefault() throws IOException {
        Files.writeString(site, "auto-pack = true\ntransport = 'jnr-fuse'");

        assertThat(settings().get(MountOption.AUTO_PACK)).isTrue();
        assertThat(settings("--auto-pack=false").get(MountOption.AUTO_PACK)).isFalse();
        assertThat(settings("--no-packs").options()).containsOnlyKeys("no-packs", "transport");
        assertThat(settings("--writable").options()).containsOnlyKeys("writable", "auto-pack");
        assertThat(settings("--allow-other=false").options()).containsKey("transport");
        assertThat(settings("--writable", "--transport=jnr-fuse").options()).containsKeys("writable", "transport");
    }

    @Test
    void anArmDisplacesADefault() throws IOException {
        Files.writeString(site, "auto-pack = true\nttl = '1s'");
        MountSpec job = new MountSpec("/a", "/a", settings().options(), 1);

        assertThat(ExperimentOptions.withArm(job, Map.of("no-packs", List.of("true")))
                        .options())
                .containsOnlyKeys("no-packs", "ttl");
    }

    @ParameterizedTest
    @CsvSource({
        "~/packs, HOME/packs",
        "/scratch/$USER/${USER}s, /scratch/ann/anns",
        "${TMPDIR:-/var/tmp}/a, /var/tmp/a",
        "${JOB:-/other}/a, /job/$USER/a",
        "/a~/$$USER, /a~/$USER",
        "/local/$UID, /local/UID",
    })
    void aPathServesEveryUser(String template, String expected) throws IOException {
        environment.put("JOB", "/job/$USER");
        Files.writeString(site, "pack-dir = '" + template + "'");

        assertThat(settings().get(MountOption.PACK_DIR))
                .contains(expected.replace("UID", Integer.toString(Host.uid())).replace("HOME", root.toString()));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
                    cache-dir = 'cache'          | 'cache' is not an absolute path
                    cache-dir = '~bob/cache'     | is not an absolute path
                    cache-dir = '$TMPDIR/cache'  | $TMPDIR is not set here; write ${TMPDIR:-TEXT}
                    cache-dir = '/$(whoami)'     | write $$ for a dollar sign
                    cache-dir = ['/a']           | must be a path in quotes
                    cache-size = 'plenty'        | Invalid value for key 'cache-size'
                    cashe-dir = '/a'             | Did you mean 'cache-dir'?
                    writable = true              | belongs to one mount
                    source = '/data'             | belongs to one mount
                    packs = '/packs'             | or set pack-dir
                    [defaults]                   | remove the line [defaults]
                    """)
    void aBadKeyIsReportedAndTheOthersStillCount(String line, String message) throws IOException {
        Files.writeString(site, "cache-dir = '/site'");
        Files.writeString(own, "ttl = '5s'\n" + line);

        MountSettings settings = settings();

        assertThat(settings.options()).containsOnly(entry("cache-dir", List.of("/site")), entry("ttl", List.of("5s")));
        assertThat(settings.problems())
                .singleElement()
                .asString()
                .startsWith(own + ": ")
                .contains(message)
                .endsWith("The key is ignored.");
    }

    @Test
    void aBrokenFileIsReportedAndTheOtherStillCounts() throws IOException {
        Files.writeString(site, "ttl = '1s'\ncache-dir = /local");
        Files.writeString(own, "# saved by Notepad\r\nfetch-ahead = 2\r\n", UTF_16);

        assertThat(settings().options()).containsOnlyKeys("fetch-ahead");
        assertThat(settings().problems())
                .singleElement()
                .asString()
                .startsWith(site + " is not valid TOML at line 2")
                .endsWith("The file is ignored.");
    }

    @Test
    void theTestsDoNotSeeThisMachinesDefaults() {
        assertThat(new MountDefaults(Host::variable).read().options()).isEmpty();
    }
}
