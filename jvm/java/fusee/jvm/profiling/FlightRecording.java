package fusee.jvm.profiling;

import fusee.jvm.inspection.ObjectFields;
import fusee.jvm.support.LiveThreads;
import java.io.IOException;
import java.lang.invoke.MethodType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import jdk.jfr.FlightRecorder;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedClass;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordedStackTrace;
import jdk.jfr.consumer.RecordedThread;
import jdk.jfr.consumer.RecordingFile;

/** One JFR recording, beside any that the host has. It is the only class that needs the module jdk.jfr. */
final class FlightRecording implements AutoCloseable {
  private static final Duration SAMPLING_PERIOD = Duration.ofMillis(10);
  private static final Duration MIN_LOCK_WAIT = Duration.ofNanos(100_000);
  private static final String ALLOCATION_SAMPLE_RATE = "500/s";
  /** JFR's default of 64 frames loses the callers of most Clojure code. */
  private static final int STACK_DEPTH = 512;
  private static final String CPU_EVENT = "jdk.ExecutionSample";
  private static final String ALLOCATION_EVENT = "jdk.ObjectAllocationSample";
  private static final String MONITOR_EVENT = "jdk.JavaMonitorEnter";
  private static final String PARK_EVENT = "jdk.ThreadPark";

  private final ProfileKind kind;
  private final Recording recording;
  private final Set<Long> initialThreadIds;
  /** The parser returns one object for each distinct stack of a chunk. */
  private final Map<RecordedStackTrace, List<Sample.Frame>> convertedStacks = new WeakHashMap<>();

  FlightRecording(ProfileKind kind) throws Throwable {
    this.kind = kind;
    increaseStackDepth();
    initialThreadIds = LiveThreads.listAll().stream().map(Thread::getId).collect(Collectors.toSet());
    recording = new Recording();
    recording.setName("fusee-profile");
    switch (kind) {
      case CPU -> recording.enable(CPU_EVENT).withPeriod(SAMPLING_PERIOD);
      case ALLOCATIONS -> recording.enable(ALLOCATION_EVENT).withStackTrace().with("throttle", ALLOCATION_SAMPLE_RATE);
      case LOCKS -> List.of(MONITOR_EVENT, PARK_EVENT).forEach(name -> recording.enable(name).withStackTrace().withThreshold(MIN_LOCK_WAIT));
    }
  }

  void start() {
    recording.start();
  }

  /** Stops the recording and passes its samples to {@code consumer}. */
  void stopAndRead(Consumer<Sample> consumer) throws IOException {
    recording.stop();
    Path file = Files.createTempFile("fusee-profile-", ".jfr");
    try {
      recording.dump(file);
      readFile(file, consumer);
    } finally {
      Files.delete(file);
    }
  }

  @Override
  public void close() {
    recording.close();
  }

  /** The depth is fixed once JFR has started, and has no public setter. */
  private static void increaseStackDepth() throws Throwable {
    if (!FlightRecorder.isInitialized()) {
      Class<?> options = Class.forName("jdk.jfr.internal.Options");
      if ((int) ObjectFields.findStaticMethod(options, "getStackDepth", MethodType.methodType(int.class)).invoke() < STACK_DEPTH) {
        ObjectFields.findStaticMethod(options, "setStackDepth", MethodType.methodType(void.class, Integer.class)).invoke(STACK_DEPTH);
      }
    }
  }

  private void readFile(Path file, Consumer<Sample> consumer) throws IOException {
    Map<Long, RecordedEvent> earliestAllocations = new HashMap<>();
    try (RecordingFile events = new RecordingFile(file)) {
      while (events.hasMoreEvents()) {
        RecordedEvent event = events.readEvent();
        // The file also has the events that the host's recordings enabled.
        String name = event.getEventType().getName();
        Sample sample = switch (kind) {
          case CPU -> name.equals(CPU_EVENT) ? createSample(event, event.getThread("sampledThread"), 1, null) : null;
          case ALLOCATIONS -> name.equals(ALLOCATION_EVENT) ? readAllocation(event, earliestAllocations) : null;
          case LOCKS -> name.equals(MONITOR_EVENT) || name.equals(PARK_EVENT) ? readLockWait(event, name.equals(PARK_EVENT)) : null;
        };
        if (sample != null) {
          consumer.accept(sample);
        }
      }
    }
  }

  /** A thread's earliest sample is dropped: it weighs all that the thread allocated before the recording. */
  private Sample readAllocation(RecordedEvent event, Map<Long, RecordedEvent> earliestByThread) {
    RecordedThread thread = event.getThread();
    RecordedEvent counted = event;
    if (thread != null && initialThreadIds.contains(thread.getJavaThreadId())) {
      RecordedEvent earliest = earliestByThread.get(thread.getJavaThreadId());
      if (earliest == null || event.getStartTime().isBefore(earliest.getStartTime())) {
        counted = earliestByThread.put(thread.getJavaThreadId(), event);
      }
    }
    return counted == null ? null : createSample(counted, thread, counted.getLong("weight"), counted.getClass("objectClass"));
  }

  private Sample readLockWait(RecordedEvent event, boolean isPark) {
    RecordedClass lockClass = event.getClass(isPark ? "parkedClass" : "monitorClass");
    if (lockClass == null || (isPark && !LockWaits.isLockClass(lockClass.getName()))) {
      return null;
    }
    Instant start = event.getStartTime().isBefore(recording.getStartTime()) ? recording.getStartTime() : event.getStartTime();
    return createSample(event, event.getThread(), Duration.between(start, event.getEndTime()).toNanos() / 1000, lockClass);
  }

  private Sample createSample(RecordedEvent event, RecordedThread thread, long weight, RecordedClass detail) {
    RecordedStackTrace stack = event.getStackTrace();
    if (stack == null || thread == null || weight <= 0) {
      return null;
    }
    List<Sample.Frame> frames = convertedStacks.computeIfAbsent(stack, FlightRecording::convertStack);
    return new Sample(thread.getJavaThreadId(), String.valueOf(thread.getJavaName()), frames, stack.isTruncated(), weight, detail == null ? null : detail.getName());
  }

  private static List<Sample.Frame> convertStack(RecordedStackTrace stack) {
    return stack.getFrames().stream().filter(frame -> frame.getMethod() != null && !frame.getMethod().isHidden()).map(FlightRecording::convertFrame).toList();
  }

  private static Sample.Frame convertFrame(RecordedFrame frame) {
    Sample.Execution execution = switch (frame.getType()) {
      case "JIT compiled" -> Sample.Execution.COMPILED;
      case "Inlined" -> Sample.Execution.INLINED;
      default -> Sample.Execution.INTERPRETED;
    };
    return new Sample.Frame(frame.getMethod().getType().getName(), frame.getMethod().getName(), frame.getLineNumber(), execution);
  }
}
