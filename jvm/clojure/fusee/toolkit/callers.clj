(ns fusee.toolkit.callers
  "Finds the compiled code that refers to a var. JVMTI finds the classes; this decides which are still in
  use, and which var owns each."
  (:require [clojure.string :as str]
            [fusee.impl.output :as output]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.sources :as sources])
  (:import (clojure.lang AFunction Compiler IRecord IType Keyword MultiFn Namespace Symbol Var)
           (fusee.jvm.inspection Inspector ObjectGraph)
           (fusee.jvm.support ScratchNamespaces)))

(defn find-reachable-classes
  "Searches `values` without entering other vars or namespaces, and returns an ObjectGraph$SearchResult."
  ^fusee.jvm.inspection.ObjectGraph$SearchResult [values]
  (ObjectGraph/findReachableClasses values [Var Namespace Keyword Symbol]))

(defn list-enclosing-names
  "Returns the names of the classes around `type`, outermost first, and then its own."
  [^Class type]
  (let [text (.getName type)]
    (loop [class-names (list text), end (.lastIndexOf text "$")]
      (if (pos? end)
        (recur (conj class-names (subs text 0 end)) (.lastIndexOf text "$" (int (dec end))))
        class-names))))

(defn list-method-bodies
  "Returns {:var :sym :dispatch :body} for each method of a multimethod, and of a protocol extension."
  []
  (into []
        (comp (mapcat names/list-interned-vars)
              (mapcat (fn [^Var candidate]
                        (let [value (.getRawRoot candidate)]
                          (cond
                            (instance? MultiFn value)
                            (for [[dispatch body] (methods value)]
                              {:var candidate :sym (symbol candidate) :dispatch dispatch :body body})

                            (definitions/protocol? value)
                            (for [[type bodies] (:impls value)
                                  [method body] bodies]
                              {:var candidate :sym (symbol (namespace (symbol candidate)) (name method))
                               :dispatch type :body body}))))))
        (all-ns)))

(defn- list-var-roots
  "Returns [value owner] pairs. A function belongs to the var that it is named after, before any other that holds it."
  [vars]
  (let [named-after-var? (fn [^Var candidate]
                           (let [value (.getRawRoot candidate)]
                             (and (some? value) (str/starts-with? (.getName (class value)) (names/get-function-class-name candidate)))))
        {own true others false} (group-by named-after-var? vars)]
    (for [^Var candidate (concat own others)
          value [(.getRawRoot candidate) (:test (meta candidate)) (:inline (meta candidate))]
          :when value]
      [value {:sym (symbol candidate)}])))

(defn- search-roots
  "Maps each of `types` to the owner of the nearest root that leads to it, or to a class around it. A replaced
  definition has the same names in another class loader, and no root leads to it.
  :truncated has the vars whose values are too large to search whole."
  [roots types]
  (let [roots (vec roots)
        found (find-reachable-classes (mapv first roots))
        reached (into {}
                      (map (fn [[^Class type index]] [[(.getName type) (.getClassLoader type)] (peek (roots index))]))
                      (.rootIndexByClass found))]
    {:owners (into {}
                   (keep (fn [^Class type]
                           (some->> (some #(reached [% (.getClassLoader type)]) (list-enclosing-names type)) (vector type))))
                   types)
     :truncated (map (comp :sym peek roots) (.truncatedRoots found))}))

(defn- find-owners
  "Returns a map from each of `types` to its owner. Many vars may lead to one function, so the vars are
  searched in order of their claim to it: those that its own file defined, the rest of the host's, those
  that evals defined. A scratch var, such as (def ctx @app/system), owns only code that an eval compiled."
  [types get-namespace]
  (let [get-base-name #(some-> % (str/replace #".*/" ""))
        from-eval? #(sources/eval-file? (:file (meta %)))
        scratch? #(str/starts-with? (namespace (symbol %)) ScratchNamespaces/PREFIX)
        all-vars (delay (into [] (mapcat names/list-interned-vars) (names/list-namespaces)))
        own-vars (for [[ns namespace-types] (group-by get-namespace types)
                       :let [file-names (set (map #(get-base-name (Inspector/getSourceFile %)) namespace-types))]
                       candidate (names/list-interned-vars ns)
                       :when (file-names (get-base-name (:file (meta candidate))))]
                   candidate)
        method-roots (map (juxt :body #(select-keys % [:sym :dispatch])) (list-method-bodies))
        searches [[#(concat method-roots (list-var-roots own-vars)) any?]
                  [#(list-var-roots (remove (some-fn from-eval? scratch?) @all-vars)) any?]
                  [#(list-var-roots (remove scratch? (filter from-eval? @all-vars))) any?]
                  [#(list-var-roots (filter scratch? @all-vars)) #(sources/eval-file? (Inspector/getSourceFile %))]]
        {:keys [owners truncated]}
        (reduce (fn [result [list-roots eligible?]]
                  (if-some [remaining (seq (filter eligible? (remove (:owners result) types)))]
                    (merge-with into result (search-roots (list-roots) remaining))
                    result))
                {:owners {} :truncated []}
                searches)]
    (when-some [truncated (when (not-every? owners types) (seq (distinct truncated)))]
      (output/print-remark "not seen: functions past the first " ObjectGraph/MAX_OBJECTS_PER_ROOT " objects of "
                           (str/join ", " (take 5 truncated))
                           (when (< 5 (count truncated)) (str " and " (- (count truncated) 5) " more"))))
    owners))

(defn- find-type-owner
  "Returns the constructor of the record or type that `type` is, or is inside, if that is the current version."
  [^Class type ^Namespace ns]
  (let [outermost-name (first (list-enclosing-names type))
        simple-name (subs outermost-name (inc (.lastIndexOf ^String outermost-name ".")))
        current (.getMapping ns (symbol simple-name))]
    (when (and (class? current)
               (= outermost-name (.getName ^Class current))
               (identical? (.getClassLoader ^Class current) (.getClassLoader type)))
      {:sym (symbol (name (ns-name ns)) (str "->" simple-name)) :type? true})))

(defn- get-linked-class-name
  "Returns the class that directly linked calls name. A wrapper hides it, so the conventional name is the default."
  [^Var target]
  (let [actual (some-> (.getRawRoot target) class .getName)
        conventional (names/get-function-class-name target)
        simple-name (subs conventional (str/last-index-of conventional "$"))]
    ;; Inside a let, or early in clojure.core, the name gains outer classes or a number.
    (-> (if (and actual
                 (str/starts-with? actual (subs conventional 0 (inc (long (str/index-of conventional "$")))))
                 (str/ends-with? (str/replace actual #"__\d+$" "") simple-name))
          actual
          conventional)
        (str/replace "." "/"))))

(defn find-compiled-sites
  "Returns the sites at which loaded classes that are still in use refer to the var `target`."
  [target]
  (let [qualifier (namespace (symbol target))
        var-name (name (symbol target))
        linked-name (get-linked-class-name target)
        ;; Clojure's own code calls no application's, and loading all of its closures is slow.
        _ (Inspector/loadClosures (str/starts-with? qualifier "clojure.") (into-array Class [AFunction IType IRecord]))
        by-munged-name (into {} (map (fn [it] [(Compiler/munge (name (ns-name it))) it])) (names/list-namespaces))
        get-namespace (fn [type]
                        (let [outermost-name (first (list-enclosing-names type))]
                          (or (when (str/includes? (.getName ^Class type) "$") (by-munged-name outermost-name))
                              (by-munged-name (str/replace outermost-name #"\.[^.]*$" "")))))
        list-references (memoize #(seq (Inspector/findSites % qualifier var-name linked-name)))
        ;; A class may only spell the name, as the calling eval does.
        referrers (filter #(and (get-namespace %) (not (str/ends-with? (.getName ^Class %) "__init")) (list-references %))
                          (Inspector/findReferrers qualifier var-name linked-name))
        owners (some-> (seq (remove #(find-type-owner % (get-namespace %)) referrers)) (find-owners get-namespace))
        complete-path (memoize sources/complete-path)]
    (for [type referrers
          :let [owner (or (find-type-owner type (get-namespace type)) (get owners type))]
          :when owner
          reference (list-references type)
          :let [[line method] (str/split reference #" " 2)]]
      (cond-> {:sym (:sym owner)
               :file (complete-path (ns-name (get-namespace type)) (Inspector/getSourceFile type))
               :line (parse-long line)}
        (contains? owner :dispatch) (assoc :dispatch (:dispatch owner))
        (and (:type? owner) (not (next (list-enclosing-names type)))) (assoc :method (symbol (Compiler/demunge method)))))))
