package fusee.jvm.profiling;

import fusee.jvm.inspection.ClassNames;
import fusee.jvm.inspection.Inspector;
import fusee.jvm.inspection.ObjectFields;
import fusee.jvm.instrumentation.Instrumenter;
import fusee.jvm.support.HostChanges;
import fusee.jvm.support.LiveThreads;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collection;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Makes the JIT compiler replace hot code that a profile would misattribute.
 *
 * <p>HotSpot records which inlined method an instruction belongs to only while a JVMTI agent listens for
 * compilations. Older code attributes all of its samples to the outermost method. Retransforming a class
 * unchanged discards the code that was compiled from its methods, or that inlined them.
 */
final class Recompiler {
  private static final long PILOT_MILLIS = 400;
  private static final int MAX_ROUND_COUNT = 3;
  private static final double MIN_SAMPLE_SHARE = 0.03;
  private static final int MAX_CALLER_COUNT = 8;
  private static final int MAX_CALLEE_CLASS_COUNT = 100;
  private static final long QUIET_PERIOD_MILLIS = 300;
  private static final int MAX_QUIET_PERIOD_COUNT = 10;

  /** The sorted identity hash codes of the classes that were loaded before the listener, or null. */
  private static int[] staleClasses;
  private static BitSet recompiledClasses;

  private final Map<String, Class<?>> classes;
  private final List<Sample> pilotSamples = new ArrayList<>();
  /**
   * The classes of hot frames that may never return. They must not be retransformed: a running frame
   * keeps its old method, which HotSpot then only interprets. That made one loop 16 times slower.
   */
  private final Set<Class<?>> pinnedClasses = new HashSet<>();
  /** The classes on the stacks of idle threads. For the same reason, only hot ones are retransformed. */
  private final Set<Class<?>> waitingClasses = new HashSet<>();
  private final Set<Class<?>> skippedClasses = new LinkedHashSet<>();
  /** Throws if the profile has been cancelled. */
  private final Runnable cancellationCheck;
  private int classCount;
  private long pauseNanos;

  private Recompiler(Map<String, Class<?>> classes, Runnable cancellationCheck) {
    this.classes = classes;
    this.cancellationCheck = cancellationCheck;
  }

  /** Prepares the code that {@code function} can call or, if it is null, the code that is hot now. */
  static void prepare(Object function, List<Class<?>> currentClasses, Consumer<String> remarks, Runnable cancellationCheck)
      throws Throwable {
    enableListener();
    Recompiler recompiler = new Recompiler(Inspector.indexLoadedClasses(currentClasses), cancellationCheck);
    // New code may call stale code that the old code had inlined, so a round can reveal more.
    for (int round = 0; round < MAX_ROUND_COUNT && recompiler.recompile(function) && function == null; round++) {
      waitForCompiler();
    }
    if (recompiler.classCount > 0) {
      remarks.accept("recompiled " + recompiler.classCount + " classes once, so that inlined calls are attributed; the JVM was paused for up to "
          + (recompiler.pauseNanos / 1_000_000 + 1) + " ms");
    }
    for (Class<?> type : recompiler.skippedClasses) {
      remarks.accept(type.getName() + " was not recompiled, because a thread stays inside it; its time may include methods that it inlined");
    }
  }

  /** It stays enabled between profiles, or each one would have to recompile again. */
  private static synchronized void enableListener() {
    if (staleClasses == null) {
      setListenerEnabled(true);
      staleClasses = Arrays.stream(Inspector.listLoadedClasses()).mapToInt(System::identityHashCode).sorted().toArray();
      recompiledClasses = new BitSet();
      HostChanges.register("the profiler's compilation listener", Recompiler::disableListener);
    }
  }

  private static synchronized void disableListener() {
    setListenerEnabled(false);
    staleClasses = null;
  }

  /** Returns true once for each class that may have code from before the listener. */
  private static synchronized boolean markRecompiled(Class<?> type) {
    int index = staleClasses == null ? -1 : Arrays.binarySearch(staleClasses, System.identityHashCode(type));
    if (index < 0 || recompiledClasses.get(index)) {
      return false;
    }
    recompiledClasses.set(index);
    return true;
  }

  /** Returns false if there was nothing to recompile. */
  private boolean recompile(Object function) throws Throwable {
    pilotSamples.clear();
    try (FlightRecording pilot = new FlightRecording(ProfileKind.CPU)) {
      pilot.start();
      Thread.sleep(PILOT_MILLIS);
      pilot.stopAndRead(sample -> {
        if (!Profiler.isProfilerThread(sample.threadName())) {
          pilotSamples.add(sample);
        }
      });
    }
    cancellationCheck.run();
    findRunningClasses();
    Set<Class<?>> selected = function == null ? selectHotClasses() : selectCallees(List.of(function));
    Class<?>[] stale = selected.stream().filter(Recompiler::markRecompiled).toArray(Class<?>[]::new);
    if (stale.length > 0) {
      long startNanos = System.nanoTime();
      Instrumenter.retransformUnchanged(stale);
      pauseNanos += System.nanoTime() - startNanos;
      classCount += stale.length;
    }
    return stale.length > 0;
  }

  private void findRunningClasses() {
    pinnedClasses.clear();
    waitingClasses.clear();
    Map<Long, List<Sample>> samplesByThread = pilotSamples.stream().collect(Collectors.groupingBy(Sample::threadId));
    for (Thread thread : LiveThreads.listAll()) {
      List<Sample> samples = samplesByThread.get(thread.getId());
      for (StackTraceElement element : thread.getStackTrace()) {
        if (samples == null) {
          waitingClasses.add(classes.get(element.getClassName()));
        } else if (samples.stream().allMatch(sample -> sample.frames().stream().anyMatch(frame -> isSameMethod(frame, element)))) {
          pinnedClasses.add(classes.get(element.getClassName()));
        }
      }
    }
  }

  private Set<Class<?>> selectHotClasses() throws Throwable {
    Map<Class<?>, List<Sample>> samplesByClass = new HashMap<>();
    for (Sample sample : pilotSamples) {
      Sample.Frame frame = findPhysicalFrame(sample);
      if (frame != null && frame.execution() == Sample.Execution.COMPILED && classes.containsKey(frame.className())) {
        samplesByClass.computeIfAbsent(classes.get(frame.className()), type -> new ArrayList<>()).add(sample);
      }
    }
    samplesByClass.values().removeIf(samples -> samples.size() < MIN_SAMPLE_SHARE * pilotSamples.size());
    // JDK 25 attributes the samples of a stale callee to its caller. Retransforming the callees also
    // discards the code of a pinned class that inlined them.
    Set<Class<?>> selected = selectCallees(listTopClasses(samplesByClass.values().stream().flatMap(List::stream)));
    for (Class<?> type : samplesByClass.keySet()) {
      if (!pinnedClasses.contains(type)) {
        selected.add(type);
      } else if (selectCallees(listTopClasses(samplesByClass.get(type).stream())).isEmpty()) {
        skippedClasses.add(type);
      }
    }
    return selected;
  }

  private List<Class<?>> listTopClasses(Stream<Sample> samples) {
    return samples.flatMap(sample -> sample.frames().stream().limit(MAX_CALLER_COUNT))
        .<Class<?>>map(frame -> classes.get(frame.className()))
        .filter(Objects::nonNull)
        .distinct()
        .toList();
  }

  /** Returns the application classes that {@code sources}, classes or closures, refer to, nearest first. */
  private Set<Class<?>> selectCallees(Collection<?> sources) throws Throwable {
    Set<Class<?>> callees = new LinkedHashSet<>();
    Set<Object> vars = Collections.newSetFromMap(new IdentityHashMap<>());
    Deque<Object> pending = new ArrayDeque<>(sources);
    while (!pending.isEmpty() && callees.size() < MAX_CALLEE_CLASS_COUNT) {
      Object source = pending.poll();
      Class<?> type = source instanceof Class<?> given ? given : source.getClass();
      boolean isVar = source != type && type.getName().equals("clojure.lang.Var") && vars.add(source);
      boolean isNew = !type.isArray() && ClassNames.isApplication(type.getName()) && callees.add(type);
      List<ObjectFields.FieldValue> fields = new ArrayList<>();
      if (source != type && (isVar || isNew)) {
        fields.addAll(ObjectFields.readInstanceFields(source));
      }
      if (isNew) {
        fields.addAll(ObjectFields.readStaticFields(type));
        Arrays.stream(Inspector.listReferencedClasses(type)).map(classes::get).filter(Objects::nonNull).forEach(pending::add);
      }
      fields.stream().map(ObjectFields.FieldValue::value).filter(Objects::nonNull).forEach(pending::add);
    }
    callees.removeAll(pinnedClasses);
    callees.removeAll(waitingClasses);
    return callees;
  }

  /** Returns the method whose machine code was running, or null. */
  private static Sample.Frame findPhysicalFrame(Sample sample) {
    return sample.frames().stream().filter(frame -> frame.execution() != Sample.Execution.INLINED).findFirst().orElse(null);
  }

  private static boolean isSameMethod(Sample.Frame frame, StackTraceElement element) {
    return frame.className().equals(element.getClassName()) && frame.methodName().equals(element.getMethodName());
  }

  private static void waitForCompiler() throws InterruptedException {
    long previousCount = -1;
    for (int period = 0; period < MAX_QUIET_PERIOD_COUNT && previousCount != countCompilations(); period++) {
      previousCount = countCompilations();
      Thread.sleep(QUIET_PERIOD_MILLIS);
    }
  }

  private static native void setListenerEnabled(boolean isEnabled);

  private static native long countCompilations();
}
