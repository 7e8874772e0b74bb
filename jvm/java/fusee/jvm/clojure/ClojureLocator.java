package fusee.jvm.clojure;

import fusee.jvm.boot.EmbeddedClassLoader;
import fusee.jvm.natives.Library;
import fusee.jvm.support.RequestException;
import java.time.Duration;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;

/** Chooses the class loader of the Clojure that evals use: the host's, or else a private one. */
final class ClojureLocator {
  private static final String RUNTIME_CLASS = "clojure.lang.RT";
  /** A JVM that is younger than this may not have reached its Clojure yet. */
  private static final Duration STARTUP_PERIOD = Duration.ofSeconds(2);
  private static final Duration INITIALIZATION_TIMEOUT = Duration.ofSeconds(60);
  private static final long POLL_MILLIS = 20;

  private ClojureLocator() {}

  /** Returns the loader of a Clojure that has finished starting, or null. It never blocks. */
  static ClassLoader findInitialized(ClassLoader callerLoader) {
    Class<?> runtime = findRuntimeClass(callerLoader);
    return runtime != null && Library.isInitialized(runtime) ? getLoader(runtime) : null;
  }

  /** Waits for a Clojure that is starting: initializing it from this thread would change the host. */
  static ClassLoader locate(ClassLoader callerLoader) throws InterruptedException {
    Instant startupEnd = ProcessHandle.current().info().startInstant().orElse(Instant.EPOCH).plus(STARTUP_PERIOD);
    Class<?> runtime;
    while ((runtime = findRuntimeClass(callerLoader)) == null && Instant.now().isBefore(startupEnd)) {
      Thread.sleep(POLL_MILLIS);
    }
    if (runtime == null) {
      ClassLoader application = findApplicationLoader();
      // An application that has Clojure and has not used it yet must not end up with two.
      return application.getResource("clojure/lang/RT.class") != null ? application : new EmbeddedClassLoader("clojure", application);
    }
    Instant deadline = Instant.now().plus(INITIALIZATION_TIMEOUT);
    while (!Library.isInitialized(runtime)) {
      if (Instant.now().isAfter(deadline)) {
        throw new RequestException("Nothing ran: the host's Clojure has not finished starting after " + INITIALIZATION_TIMEOUT.toSeconds() + " s.");
      }
      Thread.sleep(POLL_MILLIS);
    }
    return getLoader(runtime);
  }

  /** Returns {@code loader} and its ancestors, without the bootstrap loader. */
  static List<ClassLoader> getAncestry(ClassLoader loader) {
    return Stream.iterate(loader, Objects::nonNull, ClassLoader::getParent).toList();
  }

  /** Of several copies of Clojure, prefers the one that {@code callerLoader} sees. */
  private static Class<?> findRuntimeClass(ClassLoader callerLoader) {
    Class<?> found = null;
    for (Object candidate : Library.findClasses(RUNTIME_CLASS)) {
      if (found == null || getAncestry(callerLoader).contains(getLoader((Class<?>) candidate))) {
        found = (Class<?>) candidate;
      }
    }
    return found;
  }

  /** Clojure on the boot class path, as in Leiningen's own JVM, has no loader of its own. */
  private static ClassLoader getLoader(Class<?> runtime) {
    return Objects.requireNonNullElse(runtime.getClassLoader(), ClassLoader.getSystemClassLoader());
  }

  /** Launchers and containers run the application in a child loader, which is its threads' context loader. */
  private static ClassLoader findApplicationLoader() {
    return Stream.concat(Stream.of(ClassLoader.getSystemClassLoader()), Thread.getAllStackTraces().keySet().stream().map(Thread::getContextClassLoader))
        .filter(Objects::nonNull)
        .max(Comparator.comparingInt(loader -> getAncestry(loader).size()))
        .orElseThrow();
  }
}
