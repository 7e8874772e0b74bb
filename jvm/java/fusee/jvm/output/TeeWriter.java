package fusee.jvm.output;

import fusee.jvm.evaluation.Evaluation;
import java.io.IOException;
import java.io.Writer;

/** A writer that captures what passes through it. */
final class TeeWriter extends Writer {
  final Writer original;

  TeeWriter(Writer original) {
    this.original = original;
  }

  @Override
  public void write(String text) throws IOException {
    Capture capture = Capture.begin();
    try {
      capture.recordText(text);
      original.write(text);
    } finally {
      capture.end();
    }
  }

  @Override
  public void write(int unit) throws IOException {
    write(String.valueOf((char) unit));
  }

  @Override
  public void write(char[] units, int offset, int length) throws IOException {
    write(new String(units, offset, length));
  }

  @Override
  public void write(String text, int offset, int length) throws IOException {
    write(text.substring(offset, offset + length));
  }

  @Override
  public void flush() throws IOException {
    Capture capture = Capture.begin();
    try {
      original.flush();
    } finally {
      capture.end();
    }
  }

  /** An eval's {@code with-open} must not close the host's stream. */
  @Override
  public void close() throws IOException {
    if (Evaluation.getCurrent() == null) {
      original.close();
    } else {
      flush();
    }
  }
}
