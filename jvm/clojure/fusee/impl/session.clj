(ns fusee.impl.session
  "The scratch namespace of a session, and the session's state in the JVM."
  (:require [fusee.impl.natives :as natives]
            [fusee.impl.reflection :as reflection])
  (:import (clojure.lang DynamicClassLoader Namespace RT Var)
           (java.lang.reflect Field)
           (java.util.concurrent ConcurrentHashMap)
           (java.util.concurrent.atomic AtomicReference)))

(defonce ^{:doc "Maps the name of each scratch namespace to an atom of
  {:session :settings :external-mappings :referred-namespace :holds-definitions?}."}
  ^ConcurrentHashMap states
  (ConcurrentHashMap.))

;; Namespace has no public method that replaces a mapping or an alias atomically.
(def ^:private mappings-field (reflection/find-field Namespace "mappings"))
(def ^:private aliases-field (reflection/find-field Namespace "aliases"))

(defn- swap-field! [^Field field namespace f]
  (let [^AtomicReference reference (.get field namespace)]
    (loop []
      (let [current (.get reference)]
        (when-not (.compareAndSet reference current (f current))
          (recur))))))

(defn swap-mappings!
  "Atomically replaces the mappings of `namespace` with `(f mappings)`."
  [namespace f]
  (swap-field! mappings-field namespace f))

(def ^:private core-mappings
  "Shared by all scratch namespaces, because referring clojure.core costs more than a small eval."
  (let [empty-namespace (create-ns 'fusee.blank)]
    (remove-ns 'fusee.blank)
    (merge (ns-map empty-namespace) (ns-publics 'clojure.core))))

(defn get-state
  "Returns the state atom for the scratch namespace `scratch-name`, creating it for `session-name` if absent."
  [scratch-name session-name]
  (or (.get states scratch-name)
      (let [created (atom {:session session-name :settings {}})]
        (or (.putIfAbsent states scratch-name created) created))))

(defn find-or-create-scratch
  "Returns the scratch namespace `scratch-name`. A new one refers clojure.core and aliases fusee.task as q."
  ^Namespace [scratch-name]
  (locking states
    (or (find-ns (symbol scratch-name))
        (doto ^Namespace (create-ns (symbol scratch-name))
          (swap-mappings! (constantly core-mappings))
          (.addAlias 'q (create-ns 'fusee.task))))))

(defn remove!
  "Removes the scratch namespace `scratch-name` and its session's state."
  [scratch-name]
  (.remove states scratch-name)
  (remove-ns (symbol scratch-name)))

(defonce ^:private api-aliases-enabled? (volatile! false))

(defn enable-api-aliases! []
  (vreset! api-aliases-enabled? true))

(defn add-api-alias!
  "Aliases the namespace `api` as `__r` in `namespace`, unless the endpoint has closed."
  [^Namespace namespace api]
  (when-not (identical? api (.lookupAlias namespace '__r))
    (locking api-aliases-enabled?
      (when @api-aliases-enabled?
        (swap-field! aliases-field namespace #(assoc % '__r api))))))

(defn remove-api-aliases!
  "Removes the alias `__r` of the namespace `api` everywhere. An eval that is still running cannot add it again."
  [api]
  (locking api-aliases-enabled?
    (vreset! api-aliases-enabled? false))
  (doseq [^Namespace namespace (all-ns)
          :when (identical? api (.lookupAlias namespace '__r))]
    (.removeAlias namespace '__r)))

(defn unmap-default-refer!
  "Unmaps `sym` if it is a default refer of the scratch namespace `namespace`, so that (def res …) works."
  [^Namespace namespace sym]
  (let [target (.getMapping namespace sym)]
    (when (and (var? target)
               (.containsKey states (str namespace))
               (or (::placeholder (meta target)) (#{"fusee.api" "fusee.task"} (str (.-ns ^Var target)))))
      (.unmap namespace sym))))

(defn unmap-required-names!
  "Removes each default refer or alias that `require-form` names, as in (require '[clojure.string :as q])."
  [^Namespace namespace require-form]
  (let [atoms (flatten require-form)]
    (run! #(unmap-default-refer! namespace %) (filter simple-symbol? atoms))
    (when (and (some #{'(:as q)} (partition 2 1 atoms)) (= "fusee.task" (str (.lookupAlias namespace 'q))))
      (.removeAlias namespace 'q))))

(defn find-bound-var
  "Returns the var that `namespace` interns as `sym` if it has a root value, else nil."
  ^Var [^Namespace namespace sym]
  (when-some [found (when namespace (.findInternedVar namespace sym))]
    (when (.hasRoot found) found)))

(defn report-definitions!
  "Notifies the registry, once for each session, that eval `id` has defined a var in `scratch`. That
  protects the session from eviction. It does nothing if `scratch` still has `previous-mappings`."
  [id ^Namespace scratch state previous-mappings]
  (when (and (not (identical? previous-mappings (.getMappings scratch)))
             (not (:holds-definitions? @state))
             (not-every? (comp ::placeholder meta) (vals (ns-interns scratch))))
    (natives/query {:holds-definitions id})
    (swap! state assoc :holds-definitions? true)))

(defn- find-replacement
  "Returns the namespace, var or class that a reload has created in place of `target`, or nil."
  [target]
  (let [current (cond (instance? Namespace target) (find-ns (ns-name target))
                      (var? target) (find-bound-var (some-> (.-ns ^Var target) ns-name find-ns) (.-sym ^Var target))
                      (and (class? target) (instance? DynamicClassLoader (.getClassLoader ^Class target)))
                      ;; A loader that has resolved the name before would return the old class.
                      (try (.loadClass (DynamicClassLoader. (RT/baseLoader)) (.getName ^Class target))
                           (catch ClassNotFoundException _ nil)))]
    (when-not (identical? current target)
      current)))

(defn- get-external-mappings
  "Returns the mappings of `namespace` that a reload can make stale. Cached until the mappings change."
  [^Namespace namespace state]
  (let [mappings (.getMappings namespace)
        [cached-mappings cached] (:external-mappings @state)]
    (if (identical? cached-mappings mappings)
      cached
      (let [external (reduce-kv (fn [external sym target]
                                  (if (or (identical? target (get core-mappings sym))
                                          (and (var? target)
                                               (let [owner (.-ns ^Var target)]
                                                 (or (identical? namespace owner)
                                                     (#{"fusee.api" "fusee.task"} (str owner))))))
                                    external
                                    (assoc external sym target)))
                                {} mappings)]
        (swap! state assoc :external-mappings [mappings external])
        external))))

(defn- replace-stale! [field namespace targets]
  (when-some [replacements (reduce-kv (fn [replacements sym target]
                                        (if-some [replacement (find-replacement target)]
                                          (assoc replacements sym replacement)
                                          replacements))
                                      nil targets)]
    (swap-field! field namespace #(merge % replacements))
    (keys replacements)))

(defn refresh-references!
  "Updates the aliases, refers and imports of `namespace` whose targets a reload has replaced.
  Returns their symbols."
  [^Namespace namespace state]
  (into (vec (replace-stale! aliases-field namespace (.getAliases namespace)))
        (replace-stale! mappings-field namespace (get-external-mappings namespace state))))
