package io.balefs;

import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaCodeUnit;
import com.tngtech.archunit.core.domain.JavaCodeUnitAccess;
import com.tngtech.archunit.core.domain.JavaModifier;
import io.balefs.cache.chunk.Blob;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.util.NeverRestarts;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * Keeps the {@link MayRestart} marks true. A call inside a lambda counts as a call by the method around the lambda,
 * unless that method is marked {@link NeverRestarts}.
 */
class MayRestartTest {
    @Test
    void exactlyTheMethodsThatMayRestartARequestAreMarked() {
        Set<JavaCodeUnit> runByRequests =
                closure(methods("io.balefs.fuse.kernel.Dispatcher", "dispatch"), MayRestartTest::callees);
        Map<JavaCodeUnit, Set<JavaCodeUnit>> callers = new HashMap<>();
        runByRequests.forEach(caller -> callees(caller)
                .forEach(callee -> callers.computeIfAbsent(callee, unused -> new HashSet<>())
                        .add(caller)));
        // A Blob keeps its Origin as a lambda, so no call leads from Origin.read to the source.
        Stream<JavaCodeUnit> waits = Stream.concat(
                methods(BlockingPolicy.class.getName(), "require"), methods(Blob.Origin.class.getName(), "read"));
        List<String> mayRestart =
                names(closure(waits, callee -> callers.getOrDefault(callee, Set.of()).stream()).stream()
                        .filter(method -> !method.getModifiers().contains(JavaModifier.PRIVATE)));
        List<String> marked = names(ProductClasses.ALL.stream()
                .flatMap(type -> type.getCodeUnits().stream())
                .filter(method -> method.isAnnotatedWith(MayRestart.class)));

        assertThat(mayRestart).as("the search reaches the filesystem").anyMatch(name -> name.contains(".Vfs.lookup("));
        assertThat(mayRestart.stream().filter(name -> !marked.contains(name)))
                .as("methods that need @MayRestart")
                .isEmpty();
        assertThat(marked.stream().filter(name -> !mayRestart.contains(name)))
                .as("methods that have @MayRestart and cannot restart a request")
                .isEmpty();
    }

    /** The methods of balefs that this one calls or refers to, and the methods that override this one. */
    private static Stream<JavaCodeUnit> callees(JavaCodeUnit method) {
        if (method.isAnnotatedWith(NeverRestarts.class)) {
            return Stream.empty();
        }
        Stream<JavaCodeUnit> called = Stream.<JavaCodeUnitAccess<?>>concat(
                        method.getCallsFromSelf().stream(), method.getCodeUnitReferencesFromSelf().stream())
                .flatMap(access -> access.getTarget().resolveMember().stream());
        Stream<JavaCodeUnit> overriding = method.getOwner().getAllSubclasses().stream()
                .flatMap(subclass -> subclass.getMethods().stream())
                .filter(other -> other.getName().equals(method.getName())
                        && other.getRawParameterTypes().equals(method.getRawParameterTypes()))
                .map(JavaCodeUnit.class::cast);
        return Stream.concat(called, overriding)
                .filter(callee -> callee.getOwner().getName().startsWith("io.balefs."));
    }

    private static Set<JavaCodeUnit> closure(
            Stream<JavaCodeUnit> start, Function<JavaCodeUnit, Stream<JavaCodeUnit>> neighbours) {
        Deque<JavaCodeUnit> pending = new ArrayDeque<>(start.toList());
        Set<JavaCodeUnit> found = new HashSet<>(pending);
        while (!pending.isEmpty()) {
            neighbours.apply(pending.remove()).filter(found::add).forEach(pending::add);
        }
        return found;
    }

    private static Stream<JavaCodeUnit> methods(String className, String methodName) {
        JavaClass type = ProductClasses.ALL.get(className);
        return type.getCodeUnits().stream().filter(method -> method.getName().equals(methodName));
    }

    private static List<String> names(Stream<JavaCodeUnit> methods) {
        return methods.map(JavaCodeUnit::getFullName).sorted().toList();
    }
}
