(ns fusee.task.provenance
  "Infers which lazy seqs a form builds from named functions, so that a cancel may interrupt them.

  A stack shows the function that a lazy seq is calling, but not the age of the seq. If the form
  contains (map f …) and has no other source of unrealized seqs, a seq that calls `f` is its own."
  (:require [clojure.string :as string]
            [fusee.impl.reflection :as reflection]
            [fusee.task.symbols :as symbols])
  (:import (clojure.lang Atom Cons IPending LazySeq LongRange Range Ref Var)
           (fusee.jvm.task Task$Handle)
           (java.util ArrayDeque)))

(def ^:private seq-constructors
  "The functions that return a lazy seq which calls their first argument."
  `#{map mapcat map-indexed filter remove keep keep-indexed take-while drop-while partition-by
     iterate reductions repeatedly pmap})

(def ^:private library-namespaces
  "Their functions return no lazy seq except new ones and those in their arguments."
  #{"clojure.core" "clojure.set" "clojure.string" "clojure.walk" "fusee.task"})

(def ^:private reflective-functions
  "The exceptions: these reach vars that the form does not name."
  `#{eval find-var get-thread-bindings intern load load-file load-reader load-string ns-interns ns-map
     ns-publics ns-refers ns-resolve read read-string requiring-resolve resolve all-ns find-ns the-ns *ns*})

(def ^:private mapping-changers
  "After these, a symbol may not have the mapping that it had when it was compiled."
  #{"in-ns" "ns" "ns-unalias" "ns-unmap" "remove-ns"})

(def ^:private max-visited-values 100000)

(defn- scalar? [x]
  (or (nil? x)
      (some #(instance? % x) [Number CharSequence Character Boolean clojure.lang.Named Class Enum java.util.UUID
                              java.util.Date java.time.temporal.Temporal java.io.File java.nio.file.Path
                              java.net.URI java.util.regex.Pattern Range LongRange])))

(defn- get-children
  "Returns the values in `x`, or ::unknown if finding them would run code."
  [x]
  (let [class-name (if (some? x) (.getName (class x)) "")]
    (cond (scalar? x) nil
          (instance? LazySeq x) (if (reflection/pending? x) ::unknown [(reflection/get-realized-result x)])
          (or (instance? Cons x) (instance? clojure.lang.ChunkedCons x)) [(first x) (rest x)]
          (or (record? x) (re-find #"^clojure\.lang\.(A?Persistent(?!Queue)|MapEntry|ArraySeq)" class-name)) x
          (or (instance? Atom x) (instance? Ref x)) [@x]
          (instance? Task$Handle x) [(.getOutcome (.getTask ^Task$Handle x))]
          (re-find #"^clojure\.core\$(future_call|promise)\$" class-name) (when (.isRealized ^IPending x) [@x])
          :else ::unknown)))

(defn- realized-data?
  "Returns true if `value` is plain data that holds no unrealized seq."
  [value]
  (let [unvisited (doto (ArrayDeque.) (.push [value]))]
    (loop [remaining (long max-visited-values)]
      (if-some [values (.poll unvisited)]
        (let [children (get-children (first values))]
          (when-not (or (zero? remaining) (identical? ::unknown children))
            (some->> (next values) (.push unvisited))
            (some->> (seq children) (.push unvisited))
            (recur (dec remaining))))
        true))))

(defn- library-var? [mapping]
  (when-some [sym (symbols/get-var-symbol mapping)]
    (and (library-namespaces (namespace sym)) (not (reflective-functions sym)))))

(defn- seq-free-symbol?
  "Returns true if `sym` cannot evaluate to a lazy seq that exists already."
  [context sym]
  (let [mapping (symbols/find-mapping context sym)]
    (if (var? mapping)
      (or (library-var? mapping) (not (.hasRoot ^Var mapping)) (realized-data? (.getRawRoot ^Var mapping)))
      (let [type-name (string/replace (or (namespace sym) (name sym)) #"^\..*|\.$" "")
            type (symbols/find-mapping context (symbol type-name))
            type-name (if (class? type) (.getName ^Class type) type-name)]
        ;; A name without a dot is a local, a special form or an instance member.
        (or (not (string/includes? type-name ".")) (string/starts-with? type-name "java."))))))

(defn- list-symbols [forms descend?]
  (filter symbol? (tree-seq #(and (coll? %) (descend? %)) seq (vec forms))))

(defn- split-form
  "Returns the subforms of `form` that supply the function of a seq, and the symbols outside them."
  [context form]
  (let [constructor? #(seq-constructors (symbols/find-operator context %))
        ;; (repeatedly n f) is the one constructor whose function may come second.
        get-function #(if (= `repeatedly (constructor? %)) (last (rest %)) (second %))
        nodes (tree-seq coll? (fn [node] (if (constructor? node) (remove #(identical? % (get-function node)) node) node)) form)]
    {:functions (map get-function (filter constructor? nodes))
     :other-symbols (filter symbol? nodes)}))

(defn self-contained?
  "Returns true if `form` names only core functions, so that it has built every seq that it realizes.
  `namespace-name` is where `form` was compiled."
  [namespace-name form]
  (when-some [context (find-ns namespace-name)]
    (every? (fn [sym]
              (let [mapping (symbols/find-mapping context sym)]
                (cond (mapping-changers (name sym)) false
                      (var? mapping) (library-var? mapping)
                      :else (and (not (string/starts-with? (name sym) ".")) (seq-free-symbol? context sym)))))
            (list-symbols [form] any?))))

(defn list-own-function-classes
  "Returns the class names of the functions that only lazy seqs built by `form` can be calling.
  `namespace-name` is where `form` was compiled. Function literals need no entry: their classes are new."
  [namespace-name form]
  (when-some [context (find-ns namespace-name)]
    (let [{:keys [functions other-symbols]} (split-form context form)
          seq-free? #(every? (partial seq-free-symbol? context) (distinct %))
          find-vars #(filter var? (map (partial symbols/find-mapping context) %))]
      (when (and (seq functions) (not-any? (comp mapping-changers name) other-symbols) (seq-free? other-symbols))
        (let [named (find-vars (list-symbols functions (complement symbols/function-literal?)))
              parallel? (some #{#'pmap} (find-vars other-symbols))]
          ;; The host's functions may return old seqs, and those may call the same core functions.
          (->> (if (seq-free? (list-symbols functions any?))
                 (cond-> named parallel? (conj #'deref))
                 (remove library-var? named))
               (concat (when parallel? [#'pmap]))
               (map #(.getRawRoot ^Var %))
               (filter #(or (fn? %) (instance? clojure.lang.MultiFn %)))
               (mapv #(.getName (class %)))))))))
