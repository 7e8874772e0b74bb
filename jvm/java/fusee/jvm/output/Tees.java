package fusee.jvm.output;

import fusee.jvm.support.HostChanges;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.Writer;

/** Installs and removes the tees that capture the host's standard streams. */
public final class Tees {
  private static volatile boolean isInstalled;

  private Tees() {}

  public static void install() {
    HostChanges.register("capture of System.out and System.err", Tees::remove);
    DeferredFlush.setDestination(TeeOutputStream.insertInto(System.out, "System.out"));
    TeeOutputStream.insertInto(System.err, "System.err");
    System.setOut(new TeeStream(System.out));
    System.setErr(new TeeStream(System.err));
    isInstalled = true;
  }

  public static boolean isInstalled() {
    return isInstalled;
  }

  /** A stream that the host has replaced in the meantime is left as the host set it. */
  private static void remove() {
    isInstalled = false;
    DeferredFlush.setDestination(null);
    System.setOut(unwrapStream(System.out));
    System.setErr(unwrapStream(System.err));
  }

  public static boolean isTee(Object writer) {
    return writer instanceof TeeWriter || writer instanceof TeePrinter;
  }

  /** The inverse of {@link #around}. */
  public static Object unwrap(Object writer) {
    return writer instanceof TeeWriter tee ? tee.original : writer instanceof TeePrinter tee ? tee.original : writer;
  }

  /** Returns a tee on {@code writer}, or {@code writer} if it is one. Code may expect {@code *err*} to be a PrintWriter. */
  public static Object around(Object writer) {
    if (isTee(writer)) {
      return writer;
    }
    return writer instanceof PrintWriter printer ? new TeePrinter(printer) : writer instanceof Writer plain ? new TeeWriter(plain) : writer;
  }

  private static PrintStream unwrapStream(PrintStream stream) {
    return stream instanceof TeeStream tee ? tee.original : stream;
  }

  private static final class TeePrinter extends PrintWriter {
    private final PrintWriter original;

    TeePrinter(PrintWriter original) {
      super(new TeeWriter(original), true);
      this.original = original;
    }
  }
}
