package fusee.jvm.output;

import fusee.jvm.evaluation.Evaluation;
import fusee.jvm.natives.Library;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharsetDecoder;
import java.nio.charset.CodingErrorAction;
import java.nio.charset.StandardCharsets;

/** One thread's writes on their way to an eval's output buffer, or else to the console. */
final class Capture {
  private static final ThreadLocal<Capture> CURRENT = ThreadLocal.withInitial(Capture::new);
  /** An eval that makes this many writes within {@link #BURST_NANOS} is printing in a loop. */
  private static final int BURST_WRITE_COUNT = 256;
  private static final long BURST_NANOS = 10_000_000;

  /** How many tees the write is in: one that feeds another must not count twice. */
  private int depth;
  /** A character may be split between two writes. */
  private char highSurrogate;
  private ByteBuffer partialSequence;
  private CharsetDecoder decoder;
  private int writeCount;
  private long countStartNanos;

  private Capture() {}

  static Capture begin() {
    Capture capture = CURRENT.get();
    capture.depth++;
    return capture;
  }

  void end() {
    depth--;
  }

  void recordText(String text) {
    recordText(text, false);
  }

  void recordText(String start, boolean endsLine) {
    if (depth > 1 || (start.isEmpty() && !endsLine)) {
      return;
    }
    Evaluation owner = Evaluation.getCurrent();
    if (owner == null) {
      Console.recordOutput(start, endsLine);
      return;
    }
    String text = endsLine ? start + "\n" : start;
    String whole = highSurrogate == 0 ? text : highSurrogate + text;
    char last = text.charAt(text.length() - 1);
    highSurrogate = Character.isHighSurrogate(last) ? last : 0;
    Thread thread = Thread.currentThread();
    Library.write(owner.id, thread.getId(), thread.getName(), highSurrogate == 0 ? whole : whole.substring(0, whole.length() - 1));
    countWrite();
  }

  private void countWrite() {
    if (writeCount++ == 0) {
      countStartNanos = System.nanoTime();
    } else if (writeCount == BURST_WRITE_COUNT) {
      writeCount = 0;
      if (System.nanoTime() - countStartNanos < BURST_NANOS) {
        DeferredFlush.deferFlushes();
      }
    }
  }

  void recordBytes(byte[] bytes, int offset, int length) {
    if (depth > 1 || length == 0) {
      return;
    }
    if (partialSequence == null && bytes[offset + length - 1] >= 0) {
      recordText(new String(bytes, offset, length, StandardCharsets.UTF_8));
      return;
    }
    decoder = decoder == null ? StandardCharsets.UTF_8.newDecoder().onMalformedInput(CodingErrorAction.REPLACE) : decoder;
    ByteBuffer input = ByteBuffer.allocate(length + 3);
    if (partialSequence != null) {
      input.put(partialSequence);
    }
    CharBuffer output = CharBuffer.allocate(input.capacity());
    decoder.decode(input.put(bytes, offset, length).flip(), output, false);
    partialSequence = input.hasRemaining() ? input : null;
    recordText(output.flip().toString());
  }
}
