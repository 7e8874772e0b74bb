package fusee.jvm.instrumentation;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** The bindings of one class, and the weaving that they call for. {@link Instrumenter} holds the lock. */
final class ClassPlan {
  /** {@code isClosureOnly} means that only the method's lines and exception handlers are of interest. */
  record ProbeSpec(int id, Set<Integer> lines, boolean isClosureOnly) {}

  /** Everything that the woven bytecode depends on. The keys of {@code probes} are name and descriptor. */
  record Spec(Map<String, ProbeSpec> probes, int forwarderId, boolean forwardsStaticCalls, boolean forwardsInstanceCalls) {
    boolean isEmpty() {
      return probes.isEmpty() && !forwardsStaticCalls && !forwardsInstanceCalls;
    }
  }

  final List<Binding> bindings = new ArrayList<>();
  volatile Spec spec = new Spec(Map.of(), 0, false, false);
  /** Handlers stay for the life of the class, because running frames keep their woven code. */
  private final Map<String, Probe> probes = new HashMap<>();
  private Forwarder forwarder;

  /** Passes the current bindings to the handlers. Returns whether the class needs other bytecode. */
  boolean refresh() {
    Map<String, List<Subscription>> subscriptions =
        selectBindings(Subscription.class).stream().collect(Collectors.groupingBy(Subscription::getMethodKey));
    Map<String, ProbeSpec> probeSpecs = new HashMap<>();
    subscriptions.forEach((key, group) -> probeSpecs.put(key, new ProbeSpec(
        probes.computeIfAbsent(key, absent -> new Probe()).id,
        group.stream().map(Subscription::getLine).filter(line -> line > 0).collect(Collectors.toSet()),
        group.stream().allMatch(Subscription::isClosure))));
    probes.forEach((key, probe) ->
        probe.subscriptions = subscriptions.getOrDefault(key, List.of()).toArray(Subscription[]::new));

    List<Forward> forwards = selectBindings(Forward.class);
    if (forwarder == null && !forwards.isEmpty()) {
      forwarder = new Forwarder();
    }
    if (forwarder != null) {
      forwarder.forwards = forwards.toArray(Forward[]::new);
    }

    Spec previous = spec;
    spec = new Spec(
        probeSpecs,
        forwards.isEmpty() ? 0 : forwarder.id,
        forwards.stream().anyMatch(forward -> forward.scope == Forward.Scope.STATIC_CALLS),
        forwards.stream().anyMatch(forward -> forward.scope != Forward.Scope.STATIC_CALLS));
    return !spec.equals(previous);
  }

  private <T> List<T> selectBindings(Class<T> type) {
    return bindings.stream().filter(type::isInstance).map(type::cast).toList();
  }
}
