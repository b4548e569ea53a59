package io.balefs;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import org.junit.jupiter.api.Test;

class LayeringTest {
    private static final JavaClasses CLASSES = new ClassFileImporter()
            .withImportOption(ImportOption.Predefined.DO_NOT_INCLUDE_TESTS)
            .importPackages("io.balefs");

    @Test
    void theFilesystemDoesNotUseTheMeasuringTools() {
        noClasses()
                .that()
                .resideOutsideOfPackages(
                        "io.balefs.cli..", "io.balefs.job..", "io.balefs.doctor..", "io.balefs.measure..")
                .should()
                .dependOnClassesThat()
                .resideInAPackage("io.balefs.measure..")
                .check(CLASSES);
    }
}
