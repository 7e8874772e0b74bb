package fusee.jvm.printing;

import java.io.Writer;

/** Collects the output of a print method, and aborts that method once {@code capacity} characters are written. */
public final class BoundedWriter extends Writer {
  /** An Error, so that it passes through a print method that catches exceptions. */
  public static final class CapacityError extends Error {
    private static final long serialVersionUID = 1;

    CapacityError() {
      super(null, null, false, false);
    }
  }

  private final StringBuilder text = new StringBuilder();
  private final int capacity;
  private boolean isFull;
  private boolean omitsElements;
  /** Clojure writes a lone "#" for a collection below {@code *print-level*}, and also before a tag. */
  private boolean endsWithLoneHash;

  public BoundedWriter(int capacity) {
    this.capacity = capacity;
  }

  public boolean isFull() {
    return isFull;
  }

  /** Whether the method reached {@code *print-length*} or {@code *print-level*}. */
  boolean omitsElements() {
    return omitsElements;
  }

  @Override
  public BoundedWriter append(char unit) {
    if (endsWithLoneHash && " ,)]}".indexOf(unit) >= 0) {
      replaceLevelMarker();
    }
    endsWithLoneHash = false;
    if (text.length() >= capacity - (Character.isHighSurrogate(unit) ? 1 : 0)) {
      isFull = true;
      throw new CapacityError();
    }
    text.append(unit);
    return this;
  }

  private void replaceLevelMarker() {
    text.replace(text.length() - 1, text.length(), Node.ELLIPSIS);
    endsWithLoneHash = false;
    omitsElements = true;
  }

  @Override
  public void write(String value) {
    for (int index = 0; index < value.length(); index++) {
      append(value.charAt(index));
    }
    omitsElements |= value.equals("...");
    endsWithLoneHash |= value.equals("#");
  }

  @Override
  public void write(String value, int offset, int length) {
    for (int index = offset; index < offset + length; index++) {
      append(value.charAt(index));
    }
  }

  @Override
  public void write(char[] units, int offset, int length) {
    for (int index = offset; index < offset + length; index++) {
      append(units[index]);
    }
  }

  @Override
  public void flush() {}

  @Override
  public void close() {}

  /** Returns the text, after the print method has ended. */
  public String finish() {
    if (endsWithLoneHash) {
      replaceLevelMarker();
    }
    return text.toString();
  }
}
