(ns fusee.toolkit.reloading.state
  "Describes the loaded namespaces to the source index, which decides what has changed."
  (:require [fusee.impl.autoload :as autoload]
            [fusee.impl.natives :as natives]
            [fusee.toolkit.classpath :as classpath])
  (:import (clojure.lang Namespace Var)
           (java.time Instant)))

(autoload/require-on-demand
 [fusee.toolkit.names :as names])

(defn- get-start-millis
  "Returns when the JVM started. A file that is older has not changed since it was loaded."
  []
  (if (.isPresent (.findModule (java.lang.ModuleLayer/boot) "java.management"))
    (.getStartTime (java.lang.management.ManagementFactory/getRuntimeMXBean))
    ;; This is up to a second early, which at worst reloads a file that had not changed.
    (.toEpochMilli ^Instant (.orElse (.startInstant (.info (java.lang.ProcessHandle/current))) Instant/EPOCH))))

(defn record-baseline!
  "Records the text of the files that were loaded before Fusee could observe loads."
  []
  (when-some [directories (not-empty (classpath/list-directories))]
    (natives/query-index :record-baseline {:directories directories
                                           :namespaces (mapv ns-name (all-ns))
                                           :start-millis (get-start-millis)})))

(defn- list-dependencies
  "Returns the namespaces that `ns` has aliases for or refers vars of, whatever code added them."
  [^Namespace ns]
  (let [core (the-ns 'clojure.core)
        add-owner (fn [owners _ mapped]
                    (let [owner (when (instance? Var mapped) (.ns ^Var mapped))]
                      (if (or (nil? owner) (identical? core owner) (identical? ns owner)) owners (conj owners owner))))]
    (mapv ns-name (reduce-kv add-owner (set (vals (.getAliases ns))) (.getMappings ns)))))

(defn- opted-out? [ns]
  (or (false? (:clojure.tools.namespace.repl/load (meta ns))) (:clj-reload/no-reload (meta ns))))

(defn describe-loaded-state
  "Returns the LoadedState of src/runtime/sources/reload.rs."
  []
  (let [loaded (filter names/loaded? (map ns-name (names/list-namespaces)))
        paths (zipmap loaded (map classpath/find-source-path loaded))
        find-canonical-path (memoize classpath/find-canonical-path)
        editable (filter (comp find-canonical-path paths) loaded)]
    {:directories (classpath/list-directories)
     :start-millis (get-start-millis)
     :sourceless (remove paths loaded)
     :excluded (filter (comp opted-out? find-ns) editable)
     :namespaces (for [ns-symbol editable
                       :let [ns (the-ns ns-symbol)
                             files (into #{(paths ns-symbol)} (keep (comp :file meta)) (names/list-interned-vars ns))]]
                   {:name ns-symbol
                    :files (keep find-canonical-path files)
                    :dependencies (list-dependencies ns)})}))

(defn find-stale-namespaces
  "Returns the loaded namespaces, among `ns-symbols` and their dependencies, whose files have changed."
  [ns-symbols]
  (mapv symbol (natives/query-index :stale-namespaces {:state (describe-loaded-state) :roots ns-symbols})))
