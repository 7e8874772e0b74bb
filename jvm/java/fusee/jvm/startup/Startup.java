package fusee.jvm.startup;

import fusee.jvm.boot.Control;
import fusee.jvm.clojure.ClojureRuntime;
import fusee.jvm.evaluation.Evaluation;
import fusee.jvm.evaluation.EvaluationPool;
import fusee.jvm.guard.Guards;
import fusee.jvm.natives.Library;
import fusee.jvm.output.Tees;
import fusee.jvm.support.HostChanges;
import fusee.jvm.support.Json;
import fusee.jvm.task.TaskContext;

/** Wires the other packages. The library calls each method. */
final class Startup {
  private static final ClojureRuntime CLOJURE = new ClojureRuntime();
  private static boolean isPoolStarted;

  private Startup() {}

  /** Called once, when the library has registered its natives. It changes nothing in the host. */
  static void initialize() {
    Module base = Object.class.getModule();
    for (String name : base.getPackages()) {
      Library.openPackage(base, name, Startup.class.getModule());
    }
    Control.setDataHandler(message -> Json.decode(Control.sendJson(Json.encode(message))));
    TaskContext.configure(Evaluation.NONE, Evaluation::getCurrent);
    Evaluation.setLanguage(CLOJURE);
  }

  static void onEndpointOpen() {
    HostChanges.onEndpointOpen();
    if (!isPoolStarted) {
      EvaluationPool.start(Guards::onEvaluationStart);
      isPoolStarted = true;
    }
    Tees.install();
    CLOJURE.onEndpointOpen();
    Library.releaseArchiveMemory();
  }

  /** Returns a description of each change to the host that remains. */
  static Object[] onEndpointClose(boolean revertsPersistentChanges) {
    return HostChanges.onEndpointClose(revertsPersistentChanges).toArray();
  }

  static void startWarmUp() {
    WarmUp.start(CLOJURE);
  }
}
