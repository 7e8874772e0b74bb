package fusee.jvm.profiling;

import fusee.jvm.inspection.Inspector;
import fusee.jvm.natives.Library;
import fusee.jvm.support.Json;
import java.nio.IntBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Sums samples by stack, so that a long profile stays small on its way to src/runtime/profiling. */
final class SampleTable {
  /** Once the distinct stacks have this many frames in all, further ones keep only their top. */
  private static final int MAX_TOTAL_FRAME_COUNT = 500_000;
  private static final int SHORTENED_FRAME_COUNT = 16;

  private record StackKey(IntBuffer frames, String detail) {}

  private final Map<Sample.Frame, Integer> frameIndexes = new LinkedHashMap<>();
  private final Map<StackKey, Long> weights = new HashMap<>();
  private int totalFrameCount;
  private long sampleCount;
  private long truncatedCount;

  void add(Sample sample) {
    int[] frames = sample.frames().stream().mapToInt(frame -> frameIndexes.computeIfAbsent(frame, absent -> frameIndexes.size())).toArray();
    StackKey key = new StackKey(IntBuffer.wrap(frames), sample.detail());
    boolean isShortened = totalFrameCount > MAX_TOTAL_FRAME_COUNT && frames.length > SHORTENED_FRAME_COUNT && !weights.containsKey(key);
    if (isShortened) {
      key = new StackKey(IntBuffer.wrap(Arrays.copyOf(frames, SHORTENED_FRAME_COUNT)), sample.detail());
    }
    totalFrameCount += weights.containsKey(key) ? 0 : key.frames.capacity();
    weights.merge(key, sample.weight(), Long::sum);
    sampleCount++;
    truncatedCount += isShortened || sample.isTruncated() ? 1 : 0;
  }

  long getSampleCount() {
    return sampleCount;
  }

  /** Returns how many samples lack their outermost frames. */
  long getTruncatedCount() {
    return truncatedCount;
  }

  /** Returns the {@code Profile} of src/runtime/profiling/aggregate.rs. */
  Object aggregate(Map<String, Class<?>> classes) {
    // JFR does not record source file names, which distinguish Clojure code from Java code.
    List<StackTraceElement> frames = new ArrayList<>();
    for (Sample.Frame frame : frameIndexes.keySet()) {
      Class<?> type = classes.get(frame.className());
      frames.add(new StackTraceElement(frame.className(), frame.methodName(), type == null ? null : Inspector.getSourceFile(type), frame.line()));
    }
    // The fields of a WeightedStack, in order.
    List<Object> stacks = new ArrayList<>();
    weights.forEach((key, weight) -> stacks.add(Arrays.asList(key.frames.array(), key.detail, weight)));
    return Library.query(Map.of("aggregate-profile", Map.of("frames", Json.convertFrames(frames.toArray(StackTraceElement[]::new)), "stacks", stacks)));
  }
}
