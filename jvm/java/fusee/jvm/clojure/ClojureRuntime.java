package fusee.jvm.clojure;

import fusee.jvm.boot.EmbeddedClassLoader;
import fusee.jvm.evaluation.Language;
import fusee.jvm.output.Tees;
import fusee.jvm.support.HostChanges;
import fusee.jvm.support.Threads;
import java.io.Writer;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.UnaryOperator;

/** Binds Fusee to Clojure at the first eval. Loading Clojure code while the host starts can make it skip its macro checks. */
public final class ClojureRuntime implements Language {
  private static final List<List<String>> OUTPUT_VARS = List.of(List.of("clojure.core", "*out*"), List.of("clojure.core", "*err*"), List.of("clojure.test", "*test-out*"));

  /** Held while the evaluator loads, which must not block the opening or closing of the endpoint. */
  private final Object loadLock = new Object();
  private volatile ClojureApi clojure;
  /** The context loader of the thread that last opened the endpoint. */
  private volatile ClassLoader callerLoader;
  private ClassLoader bridgedLoader;
  private volatile ClassLoader sharedLoader;
  /** Null until the first eval after each opening of the endpoint. */
  private volatile Callable<?> evaluator;
  private volatile boolean isEvaluatorRequested;

  /** Whether an eval has started since the endpoint opened. */
  public boolean isEvaluatorRequested() {
    return isEvaluatorRequested;
  }

  /** Called when the endpoint opens. It loads no Clojure code. */
  public void onEndpointOpen() {
    callerLoader = Thread.currentThread().getContextClassLoader();
    evaluator = null;
    isEvaluatorRequested = false;
    ClassLoader hostLoader = clojure == null ? ClojureLocator.findInitialized(callerLoader) : null;
    if (hostLoader != null) {
      clojure = new ClojureApi(hostLoader);
    }
    HostChanges.register("capture of *out* and *err*", () -> replaceOutputRoots(Tees::unwrap));
    replaceOutputRoots(Tees::around);
  }

  @Override
  public Callable<?> getEvaluator() throws InterruptedException {
    Callable<?> loaded = evaluator;
    return loaded != null ? loaded : loadEvaluator();
  }

  @Override
  public ClassLoader getClassLoader() {
    return sharedLoader;
  }

  @Override
  public void onEvaluationEnd(String namespace) {
    ClassCache.afterEvalIn(clojure, namespace);
  }

  @Override
  public void removeScratch(String namespace) {
    if (clojure != null && clojure.findVar("fusee.impl.session", "remove!") != null) {
      Threads.runWithContextLoader(sharedLoader, () -> clojure.invoke("fusee.impl.session", "remove!", namespace));
    }
  }

  private Callable<?> loadEvaluator() throws InterruptedException {
    isEvaluatorRequested = true;
    synchronized (loadLock) {
      Callable<?> loaded = evaluator;
      if (loaded != null) {
        return loaded;
      }
      if (clojure == null) {
        ClojureApi located = new ClojureApi(ClojureLocator.locate(callerLoader));
        Threads.runWithContextLoader(located.loader(), () -> located.loadClass("RT"));
        clojure = located;
      }
      updateSharedLoader();
      Threads.runWithContextLoader(sharedLoader, () -> {
        clojure.invoke("clojure.core", "require", clojure.toSymbol(EVALUATOR_NAMESPACE));
        clojure.invoke(EVALUATOR_NAMESPACE, "install!");
      });
      if (Tees.isInstalled()) {
        replaceOutputRoots(Tees::around);
      }
      loaded = (Callable<?>) clojure.findVar(EVALUATOR_NAMESPACE, "evaluate");
      evaluator = loaded;
      return loaded;
    }
  }

  /** Evals see what the code that opened the endpoint sees, such as libraries added at a REPL. */
  private void updateSharedLoader() {
    boolean callerSeesClojure = ClojureLocator.getAncestry(callerLoader).contains(clojure.loader());
    ClassLoader parent = callerSeesClojure ? callerLoader : clojure.loader();
    if (sharedLoader == null) {
      ClassLoader javaClasses = new BridgeClassLoader(clojure.loader(), ClojureRuntime.class.getClassLoader(), "fusee.");
      sharedLoader = clojure.createDynamicLoader(new BridgeClassLoader(parent, new EmbeddedClassLoader("toolkit", javaClasses), "fusee."));
    } else if (parent != bridgedLoader && !ClojureLocator.getAncestry(parent).contains(sharedLoader)) {
      // The previous loader has the libraries that evals added.
      sharedLoader = clojure.createDynamicLoader(new BridgeClassLoader(parent, sharedLoader, ""));
    }
    bridgedLoader = parent;
  }

  private void replaceOutputRoots(UnaryOperator<Object> replace) {
    for (List<String> name : clojure == null ? List.<List<String>>of() : OUTPUT_VARS) {
      Object variable = clojure.findVar(name.get(0), name.get(1));
      Object root = variable == null ? null : clojure.call("Var", "getRawRoot", variable);
      if (root instanceof Writer) {
        clojure.call("Var", "bindRoot", variable, replace.apply(root));
      }
    }
  }
}
