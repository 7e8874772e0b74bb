package fusee.jvm.output;

import fusee.jvm.support.HostChanges;
import java.io.FilterOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/** Captures the bytes inside a PrintStream, which a logger may have stored before the endpoint opened. */
final class TeeOutputStream extends OutputStream {
  private static final VarHandle DESTINATION = findDestinationField();

  private final OutputStream original;

  private TeeOutputStream(OutputStream original) {
    this.original = original;
  }

  /** Puts a tee between {@code stream} and its destination, until the endpoint closes. Returns that destination, or null. */
  static OutputStream insertInto(PrintStream stream, String streamName) {
    OutputStream destination = stream == null ? null : (OutputStream) DESTINATION.getVolatile(stream);
    // A closed PrintStream has no destination.
    if (destination != null) {
      OutputStream tee = new TeeOutputStream(destination);
      HostChanges.register("capture inside " + streamName, () -> DESTINATION.compareAndSet(stream, tee, destination));
      DESTINATION.compareAndSet(stream, destination, tee);
    }
    return destination;
  }

  private static VarHandle findDestinationField() {
    try {
      return MethodHandles.privateLookupIn(FilterOutputStream.class, MethodHandles.lookup()).findVarHandle(FilterOutputStream.class, "out", OutputStream.class);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException("FilterOutputStream.out is not accessible", error);
    }
  }

  @Override
  public void write(byte[] bytes, int offset, int length) throws IOException {
    Capture capture = Capture.begin();
    try {
      capture.recordBytes(bytes, offset, length);
      DeferredFlush.beforeWrite(original);
      original.write(bytes, offset, length);
    } finally {
      capture.end();
    }
  }

  @Override
  public void write(int octet) throws IOException {
    write(new byte[] {(byte) octet}, 0, 1);
  }

  @Override
  public void flush() throws IOException {
    if (!DeferredFlush.isDeferred(original)) {
      original.flush();
    }
  }

  @Override
  public void close() throws IOException {
    original.close();
  }
}
