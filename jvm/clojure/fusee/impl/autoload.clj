(ns fusee.impl.autoload
  "Loads a function's namespace and its class at the first call, so that the host's memory holds only the
  parts of the toolkit that are used."
  (:import (clojure.lang IFn Var)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.support RequestException Threads)
           (java.lang.reflect Field)
           (java.util.concurrent CompletableFuture)))

(def ^:private load-lock (Object.))

(defn- load-namespace!
  "Loads `lib` on a thread that no cancel reaches: a class whose initializer is stopped is unusable for good."
  [lib]
  (let [completion (CompletableFuture.)
        load! #(try (locking load-lock (require lib))
                    (.complete completion nil)
                    (catch Throwable error (.completeExceptionally completion error)))]
    (Threads/startDaemon "fusee-autoload" #(Threads/runWithContextLoader (.getClassLoader Evaluation/NONE) load!))
    (.join completion)))

(defn- create-namespace-stub [lib ^Var target]
  (fn stub [& arguments]
    (load-namespace! lib)
    (when (identical? stub (.getRawRoot target))
      (throw (RequestException. (str lib " is unavailable until the JVM restarts, because an earlier load of it failed."))))
    (apply target arguments)))

(defn install-namespace-stubs!
  "Binds each of `function-names` in `lib`, unless it is bound, to a function that loads `lib` first."
  [lib function-names]
  (run! (fn [function-name]
          (let [^Var target (intern (create-ns lib) function-name)]
            (locking target
              (when-not (.hasRoot target)
                (.bindRoot target (create-namespace-stub lib target))))))
        function-names))

(def ^:private ^Field root-field
  "Var's methods count each new root, and a higher count causes a scan of the host's vars."
  (doto (.getDeclaredField Var "root") (.setAccessible true)))

(defn install-function-stub!
  "Binds `function-name` in the current namespace to a function that loads `class-name`, replaces itself
  with an instance and calls that. The build compiles each `defn` to a call of this function."
  [function-name ^String class-name]
  (let [^Var target (intern *ns* (symbol function-name))
        instance (volatile! nil)]
    (.set root-field target
          (fn stub [& arguments]
            (when-not @instance
              (vreset! instance (.newInstance (Class/forName class-name)))
              (when (identical? stub (.getRawRoot target))
                (.set root-field target @instance)))
            (.applyTo ^IFn @instance arguments)))))

(defmacro require-on-demand
  "Like `require`, for callers that use only the functions of each of `libspecs`. The build loads them, so
  it checks each call as usual."
  [& libspecs]
  (apply require libspecs)
  `(do ~@(for [[lib] libspecs]
           `(install-namespace-stubs! '~lib '~(sort (for [[sym target] (ns-publics lib) :when (:arglists (meta target))] sym))))))
