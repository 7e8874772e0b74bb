(ns fusee.toolkit.redirects
  "Sends the calls of a var's replaced functions to its current value."
  (:require [clojure.string :as str]
            [fusee.toolkit.function-classes :as function-classes]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.probes :as probes])
  (:import (clojure.lang Var)
           (fusee.jvm.instrumentation Forward Instrumenter Subscription$Role)
           (fusee.jvm.support ScratchNamespaces)
           (java.lang.ref WeakReference)))

(def ^:private redirects
  "A map from var to {:replaced :patched? :baseline? :static-forwards :patch-bindings}. :replaced holds its
  earlier functions weakly. :baseline? means that a reload replaced one, so a revert does not end the redirect.
  fusee.toolkit.changes serializes the updates."
  (atom {}))

(defn- find-other-holder [^Var target f]
  (when-not (function-classes/compiled-for? (class f) target)
    (first (for [namespace (names/list-namespaces)
                 :when (not (str/starts-with? (ns-name namespace) ScratchNamespaces/PREFIX))
                 ^Var candidate (names/list-interned-vars namespace)
                 :when (and (not= target candidate) (identical? f (function-classes/unwrap-function (.getRawRoot candidate))))]
             candidate))))

(defn find-obstacle
  "Returns why the calls of `f`, which `target` held, must not be redirected, or nil."
  [^Var target f]
  (if (names/clojure-name? (ns-name (.ns target)))
    "Fusee does not redirect Clojure's own functions"
    (when-some [holder (find-other-holder target (function-classes/unwrap-function f))]
      (str "its old function is also " (symbol holder) ", so redefine that"))))

(defn- list-replaced [redirect]
  (keep #(.get ^WeakReference %) (:replaced redirect)))

(defn- create-patch-bindings [^Var target replaced linked-classes]
  (let [root (.getRawRoot target)
        root-class (class (function-classes/unwrap-function root))
        role Subscription$Role/REPLACEMENT]
    (concat
     (for [type linked-classes]
       (Forward/ofInstanceCalls type nil target root))
     (for [f replaced :when (not (function-classes/directly-linkable? (class f)))]
       (Forward/ofInstanceCalls (class f) f target root))
     ;; The replacement's closures may call the old function later, or on another thread.
     (map #(probes/create-subscription target %)
          (concat (probes/create-function-probes root role nil) (probes/create-closure-probes [root-class] role))))))

(defn- create-bindings [^Var target redirect named-classes]
  (let [current (function-classes/unwrap-function (.getRawRoot target))
        replaced (remove #(identical? current %) (list-replaced redirect))
        ;; A caller may be linked to a class whose instance has been collected.
        known-classes (keep #(.getWovenClass ^Forward %) (:static-forwards redirect))
        linked-classes (->> (concat named-classes known-classes (filter function-classes/directly-linkable? (map class replaced)))
                            (distinct)
                            (remove #(identical? (class current) %)))]
    (assoc redirect
           :replaced (mapv #(WeakReference. %) replaced)
           :static-forwards (mapv #(Forward/ofStaticCalls % target) linked-classes)
           :patch-bindings (when (and (:patched? redirect) (function-classes/function? current))
                             (vec (create-patch-bindings target replaced linked-classes))))))

(defn- apply-redirects!
  "Installs `updates`, a map from var to its redirect or to nil, in one retransformation."
  [updates]
  (let [list-bindings (fn [redirects] (into [] (mapcat #(concat (:static-forwards %) (:patch-bindings %))) redirects))
        redirected (into {} (filter val) updates)
        named-classes (when (seq redirected) (function-classes/find-linked-classes (keys redirected)))
        installed (into {} (map (fn [[target redirect]] [target (create-bindings target redirect (get named-classes target))])) redirected)]
    (Instrumenter/update (list-bindings (map @redirects (keys updates))) (list-bindings (vals installed)))
    (swap! redirects #(merge (apply dissoc % (keys updates)) installed))))

(defn redirected? [target]
  (contains? @redirects target))

(defn patched? [target]
  (boolean (:patched? (@redirects target))))

(defn update-redirects!
  "Redirects the directly linked callers of the vars in `replaced`, and ends the redirects of those in
  `restored`. Both hold differences: {:var :old :baseline?}."
  [replaced restored]
  (let [removed? (fn [^Var target] (not (identical? (.ns target) (find-ns (ns-name (.ns target))))))
        {kept true ended false} (group-by #(boolean (:baseline? (@redirects (:var %)))) restored)
        add-replaced (fn [{:keys [old baseline?] target :var}]
                       [target (cond-> (@redirects target {})
                                 baseline? (assoc :baseline? true)
                                 (fn? old) (update :replaced conj (WeakReference. (function-classes/unwrap-function old))))])]
    (apply-redirects! (into (zipmap (concat (filter redirected? (map :var ended)) (filter removed? (keys @redirects))) (repeat nil))
                            (map add-replaced)
                            (concat replaced kept)))))

(defn patch!
  "Extends the redirect of `target` to the callers that hold one of its replaced functions."
  [target]
  (apply-redirects! {target (assoc (@redirects target) :patched? true)}))
