(ns fusee.toolkit.reloading.in-place
  "Reloads a namespace as if it were new, but keeps its vars, so that running code and `defonce` state
  carry over. What the previous version left behind is removed."
  (:require [clojure.string :as str]
            [fusee.impl.reflection :as reflection]
            [fusee.toolkit.callers :as callers]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.sources :as sources])
  (:import (clojure.lang Compiler DynamicClassLoader MultiFn Namespace RT Var)))

(defn replaced-class?
  "Whether `type` was compiled at run time, and its name now stands for a newer class."
  [^Class type]
  (and (instance? DynamicClassLoader (.getClassLoader type))
       ;; A loader that has once resolved a name returns the same class for ever.
       (try (not (identical? type (.loadClass (DynamicClassLoader. (RT/baseLoader)) (.getName type))))
            (catch ClassNotFoundException _ false))))

(defn- get-installing-namespace
  "Returns the munged name of the namespace whose top-level code compiled the method `body`, or nil."
  [body]
  (when (fn? body)
    (let [[_ prefix] (re-matches #"([^$]+)\$(?:eval\d+\$.*|[^$]+)" (.getName (class body)))]
      (when-not (sources/eval-file? (fusee.jvm.inspection.Inspector/getSourceFile (class body)))
        prefix))))

(defn index-methods
  "Returns a function from a namespace's name to the methods that it has installed, anywhere."
  []
  (comp (group-by (comp get-installing-namespace :body) (callers/list-method-bodies)) #(Compiler/munge (name %))))

(defn- remove-stale-method!
  "Removes a method that a reload did not install again. Returns true if it did so."
  [{:keys [^Var var sym dispatch body]}]
  (let [value (.getRawRoot var)]
    (cond
      ;; Live instances of a replaced type still need their methods.
      (and (class? dispatch) (replaced-class? dispatch)) false
      (instance? MultiFn value) (when (identical? body (get (methods value) dispatch))
                                  (remove-method value dispatch))
      (and (definitions/protocol? value) (identical? body (get-in value [:impls dispatch (keyword (name sym))])))
      (do (-reset-methods (alter-var-root var update :impls dissoc dispatch))
          true))))

(defn- remove-stale-methods! [installed]
  (mapv #(select-keys % [:sym :dispatch]) (filter remove-stale-method! installed)))

(defn- expose-multimethod!
  "`defmulti` does nothing if its var holds a MultiFn, so this hides `target`'s behind a function. When
  `defmulti` creates a new one, the old one takes over its dispatch and returns, with all of its methods
  and holders. Returns a function that ends this."
  [^Var target]
  (let [^MultiFn multimethod (.getRawRoot target)
        stand-in (fn [& arguments] (apply multimethod arguments))]
    (.bindRoot target stand-in)
    (add-watch target ::defmulti
               (fn [_ _ _ root]
                 (when (and (instance? MultiFn root) (not (identical? multimethod root)))
                   (.bindRoot target multimethod)
                   (doseq [field-name ["dispatchFn" "defaultDispatchVal" "hierarchy"]
                           :let [field (reflection/find-field MultiFn field-name)]]
                     (.set field multimethod (.get field root)))
                   ;; This clears the cache of methods.
                   (remove-method multimethod ::absent))))
    (fn []
      (remove-watch target ::defmulti)
      (when (identical? stand-in (.getRawRoot target))
        (.bindRoot target multimethod)))))

(defn- list-obsolete-names
  "Returns the names in `ns` that a fresh namespace would lack, or would map to another namespace's var."
  [^Namespace ns {:keys [definitions referred-names referred-libraries core-exclusions]}]
  (let [[defined? referred? excluded?] (map #(set (map symbol %)) [definitions referred-names core-exclusions])
        core (the-ns 'clojure.core)
        public-in? (fn [^Namespace library sym] (some-> library (.findInternedVar sym) .isPublic))
        foreign? (fn [sym]
                   (or (referred? sym)
                       (some #(public-in? (find-ns (symbol %)) sym) referred-libraries)
                       (and (public-in? core sym) (not (excluded? sym)))))]
    (for [[sym mapped] (.getMappings ns)
          :when (cond
                  (not (var? mapped)) (not (identical? mapped (get RT/DEFAULT_IMPORTS sym)))
                  (identical? ns (.ns ^Var mapped)) (and (not (defined? sym)) (foreign? sym))
                  :else (or (excluded? sym) (not (identical? core (.ns ^Var mapped)))))]
      sym)))

(def ^:private fixture-keys [:clojure.test/each-fixtures :clojure.test/once-fixtures])

(defn- clear-declarations!
  "Removes the aliases, refers, imports and fixtures of `ns`. Compiled code needs none of them.
  Returns a function that restores those that are still missing."
  [^Namespace ns declarations]
  (let [aliases (dissoc (ns-aliases ns) '__r)
        mappings (select-keys (ns-map ns) (list-obsolete-names ns declarations))
        fixtures (select-keys (meta ns) fixture-keys)]
    (run! #(.removeAlias ns %) (keys aliases))
    (run! #(.unmap ns %) (keys mappings))
    (alter-meta! ns #(apply dissoc % fixture-keys))
    (fn []
      (doseq [[sym aliased] aliases :when (not (.lookupAlias ns sym))]
        (.addAlias ns sym aliased))
      (doseq [[sym mapped] mappings :when (not (.getMapping ns sym))]
        (if (var? mapped) (.refer ns sym mapped) (.importClass ns sym mapped)))
      (alter-meta! ns #(merge fixtures %)))))

(defn- load-without-declarations! [^Namespace ns declarations]
  (let [restore-declarations! (clear-declarations! ns declarations)
        finishers (->> (keep #(.findInternedVar ns (symbol %)) (distinct (:multimethods declarations)))
                       (filter #(instance? MultiFn (.getRawRoot ^Var %)))
                       (mapv expose-multimethod!))]
    (try (require (ns-name ns) :reload)
         (catch Throwable thrown
           (restore-declarations!)
           (throw thrown))
         (finally (run! #(%) finishers)))))

(defn- remove-stale-vars!
  "Removes each var in `snapshot` that came from one of `paths`, or from a deleted file, and that the reload
  did not define again. `def` always replaces a var's metadata. Returns the symbols of the vars that are gone."
  [^Namespace ns snapshot paths {:keys [definitions bound-names]}]
  (let [[defined? bound-by-source?] (map #(set (map symbol %)) [definitions bound-names])
        own-file? (memoize #(and (string? %) (not (sources/eval-file? %)) (not (str/starts-with? % "NO_SOURCE"))
                                 (or (nil? (classpath/find-url %)) (some #{(classpath/find-canonical-path %)} paths))))]
    (doseq [{:keys [^Var var metadata root file]} snapshot
            :when (identical? var (.getMapping ns (.sym var)))]
      (cond
        (and (identical? metadata (meta var)) (not (defined? (.sym var))) (own-file? file)) (.unmap ns (.sym var))
        ;; Only a `declare` is left.
        (and (:declared (meta var)) (not (bound-by-source? (.sym var))) (fn? root) (identical? root (.getRawRoot var)))
        (.unbindRoot var)))
    (into []
          (comp (filter (fn [{:keys [^Var var root]}]
                          (or (not (identical? var (.getMapping ns (.sym var)))) (and (fn? root) (not (.hasRoot var))))))
                (map (comp symbol :var)))
          snapshot)))

(defn- used-by-own-source?
  "Whether the source of `ns-symbol` still refers to any of the vars `syms`."
  [ns-symbol syms]
  (some #(and (= (name ns-symbol) (:namespace %))
              (#{"compiled" "top-level"} (:kind %))
              (nil? (ns-resolve ns-symbol (symbol (:text %)))))
        (:value (sources/query-project :var-usages {:vars syms}))))

(defn reload-namespace!
  "Loads `step`, one namespace of a reload plan. Returns what it removed: vars as symbols, and methods as
  {:sym :dispatch}. `installed-methods` are those that the namespace had installed."
  [{:keys [name paths declarations]} installed-methods]
  (let [ns (the-ns (symbol name))
        snapshot (mapv (fn [^Var it] {:var it :metadata (meta it) :root (.getRawRoot it) :file (:file (definitions/get-position it))})
                       (names/list-interned-vars ns))
        _ (load-without-declarations! ns declarations)
        removed (remove-stale-vars! ns snapshot paths declarations)]
    ;; The file compiled only because the removed var still existed. This load fails as a fresh one would.
    (when (and (seq removed) (used-by-own-source? (ns-name ns) removed))
      (load-without-declarations! ns declarations))
    (into removed (remove-stale-methods! installed-methods))))

(defn unload-namespace!
  "Removes `ns-symbol`, whose file was deleted, so that requiring it fails as in a fresh JVM."
  [ns-symbol installed-methods]
  (remove-stale-methods! installed-methods)
  (dosync (commute @#'clojure.core/*loaded-libs* disj ns-symbol))
  (remove-ns ns-symbol))
