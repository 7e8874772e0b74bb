package fusee.jvm.output;

import java.lang.ref.SoftReference;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;

/** The host's own recent output and taps. Every write of the host comes here, so it is a plain ring buffer. */
public final class Console {
  private static final int CAPACITY = 1 << 15;
  private static final int MAX_TAPS = 32;
  private static final char[] BUFFER = new char[CAPACITY];
  private static final ArrayDeque<SoftReference<Object[]>> TAPS = new ArrayDeque<>();
  private static long writtenCount;
  private static long droppedTapCount;

  /** The latest tapped values, and the number of earlier ones. */
  public record Taps(List<Object> values, long droppedCount) {}

  private Console() {}

  static synchronized void recordOutput(String text, boolean endsLine) {
    int textStart = Math.max(0, text.length() - CAPACITY);
    int bufferStart = (int) (writtenCount + textStart) & (CAPACITY - 1);
    int wrapIndex = Math.min(text.length(), textStart + CAPACITY - bufferStart);
    text.getChars(textStart, wrapIndex, BUFFER, bufferStart);
    if (wrapIndex < text.length()) {
      text.getChars(wrapIndex, text.length(), BUFFER, 0);
    }
    writtenCount += text.length();
    if (endsLine) {
      BUFFER[(int) writtenCount++ & (CAPACITY - 1)] = '\n';
    }
  }

  /** Returns the retained output. If some was dropped, the first line says how much. */
  public static synchronized String getOutput() {
    int end = (int) writtenCount & (CAPACITY - 1);
    if (writtenCount < CAPACITY) {
      return new String(BUFFER, 0, end);
    }
    String retained = new String(BUFFER, end, CAPACITY - end) + new String(BUFFER, 0, end);
    int firstLineStart = retained.indexOf('\n') + 1;
    return "… " + (writtenCount - CAPACITY + firstLineStart) + " earlier characters dropped\n" + retained.substring(firstLineStart);
  }

  public static synchronized void recordTap(Object value) {
    if (TAPS.size() == MAX_TAPS) {
      TAPS.removeFirst();
      droppedTapCount++;
    }
    // Boxed, because the value may be nil. Soft, because it may be the head of an infinite seq.
    TAPS.addLast(new SoftReference<>(new Object[] {value}));
  }

  public static synchronized void clearTaps() {
    TAPS.clear();
    droppedTapCount = 0;
  }

  /** Returns the taps, with {@code collectedMarker} in place of each value that was garbage collected. */
  public static synchronized Taps getTaps(Object collectedMarker) {
    List<Object> values = new ArrayList<>();
    for (SoftReference<Object[]> reference : TAPS) {
      Object[] box = reference.get();
      values.add(box == null ? collectedMarker : box[0]);
    }
    return new Taps(values, droppedTapCount);
  }
}
