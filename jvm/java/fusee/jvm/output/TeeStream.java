package fusee.jvm.output;

import fusee.jvm.evaluation.Evaluation;
import java.io.PrintStream;

/**
 * A PrintStream that captures what passes through it. Text goes on as text, so the original encodes
 * it just as it did before, and the capture is whole even where that encoding is ASCII.
 */
final class TeeStream extends PrintStream {
  final PrintStream original;

  TeeStream(PrintStream original) {
    super(original);
    this.original = original;
  }

  @Override
  public void write(byte[] bytes, int offset, int length) {
    Capture capture = Capture.begin();
    try {
      capture.recordBytes(bytes, offset, length);
      original.write(bytes, offset, length);
    } finally {
      capture.end();
    }
  }

  @Override
  public void write(int octet) {
    Capture capture = Capture.begin();
    try {
      capture.recordBytes(new byte[] {(byte) octet}, 0, 1);
      original.write(octet);
    } finally {
      capture.end();
    }
  }

  @Override
  public void print(String text) {
    Capture capture = Capture.begin();
    try {
      capture.recordText(String.valueOf(text));
      original.print(text);
    } finally {
      capture.end();
    }
  }

  @Override
  public void println(String text) {
    Capture capture = Capture.begin();
    try {
      capture.recordText(String.valueOf(text), true);
      original.println(text);
    } finally {
      capture.end();
    }
  }

  @Override
  public void println() {
    println("");
  }

  @Override
  public void flush() {
    original.flush();
  }

  @Override
  public boolean checkError() {
    return original.checkError();
  }

  /** An eval's {@code with-open} must not close the host's stream. */
  @Override
  public void close() {
    if (Evaluation.getCurrent() == null) {
      original.close();
    }
  }

  @Override
  public void print(boolean value) {
    print(String.valueOf(value));
  }

  @Override
  public void println(boolean value) {
    println(String.valueOf(value));
  }

  @Override
  public void print(char value) {
    print(String.valueOf(value));
  }

  @Override
  public void println(char value) {
    println(String.valueOf(value));
  }

  @Override
  public void print(int value) {
    print(String.valueOf(value));
  }

  @Override
  public void println(int value) {
    println(String.valueOf(value));
  }

  @Override
  public void print(long value) {
    print(String.valueOf(value));
  }

  @Override
  public void println(long value) {
    println(String.valueOf(value));
  }

  @Override
  public void print(float value) {
    print(String.valueOf(value));
  }

  @Override
  public void println(float value) {
    println(String.valueOf(value));
  }

  @Override
  public void print(double value) {
    print(String.valueOf(value));
  }

  @Override
  public void println(double value) {
    println(String.valueOf(value));
  }

  @Override
  public void print(char[] value) {
    print(String.valueOf(value));
  }

  @Override
  public void println(char[] value) {
    println(String.valueOf(value));
  }

  @Override
  public void print(Object value) {
    print(String.valueOf(value));
  }

  @Override
  public void println(Object value) {
    println(String.valueOf(value));
  }
}
