(ns fusee.toolkit.function-classes
  "The classes and methods that the Clojure compiler generates for a function."
  (:require [clojure.string :as str]
            [fusee.impl.reflection :as reflection]
            [fusee.toolkit.names :as names])
  (:import (clojure.lang AFunction IFn MultiFn Var)
           (fusee.jvm.inspection Inspector)
           (fusee.jvm.instrumentation WatchableMethods)
           (java.lang.reflect Method)))

(defn list-loaded-classes
  "Returns every loaded class, except arrays and the compiler's stubs."
  []
  (into []
        (remove (fn [^Class type] (or (.isArray type) (str/starts-with? (.getName type) "compile__stub"))))
        (Inspector/listLoadedClasses)))

(defn list-declared-methods
  "Returns the methods of `type` without bridges. A class that cannot be linked has none."
  [^Class type]
  (try (remove #(.isBridge ^Method %) (.getDeclaredMethods type))
       (catch LinkageError _ nil)))

(defn function?
  "Returns true if `value` exists to be called, unlike a keyword or a collection."
  [value]
  (or (fn? value)
      (instance? MultiFn value)
      (and (instance? IFn value) (not (or (coll? value) (ident? value) (instance? clojure.lang.IDeref value))))))

(defn unwrap-function
  "Returns the function that `with-meta` wrapped to make `f`, or else `f`."
  [f]
  (if (and f (= "clojure.lang.AFunction$1" (.getName (class f))))
    (recur (.get (reflection/find-field (class f) "this$0") f))
    f))

(defn- list-methods-named [type method-names]
  (filter #(method-names (.getName ^Method %)) (list-declared-methods type)))

(defn directly-linkable?
  "Returns true if compiled callers can call the function class `type` without its var."
  [type]
  (boolean (seq (list-methods-named type #{"invokeStatic"}))))

(defn list-body-methods
  "Returns the methods that hold the code of the function class `type`. Each call runs exactly one."
  [^Class type]
  (cond
    ;; These are written in Java, where no entry point calls another.
    (str/starts-with? (.getName type) "clojure.lang.")
    (list-methods-named type #{"invoke" "doInvoke" "invokeStatic"})

    (directly-linkable? type)
    (list-methods-named type #{"invokeStatic"})

    :else
    (let [primitive-methods (list-methods-named type #{"invokePrim"})
          primitive-arities (set (map #(.getParameterCount ^Method %) primitive-methods))]
      (concat primitive-methods
              (list-methods-named type #{"doInvoke"})
              (remove #(primitive-arities (.getParameterCount ^Method %)) (list-methods-named type #{"invoke"}))))))

(defn list-entry-points
  "Returns [{:method :instance}], through which every call of the function `f` passes. :instance is `f`
  where its class may have other instances, as a closure's has."
  [f]
  (let [f (unwrap-function f)
        type (if (instance? MultiFn f) MultiFn (class f))]
    (for [^Method method (list-body-methods type)]
      {:method method :instance (when-not (= "invokeStatic" (.getName method)) f)})))

(defn list-closure-methods
  "Returns the body methods of the closures in `outer-classes`. A `try` in an expression compiles to one."
  [outer-classes]
  (let [outer-classes (remove #(str/starts-with? (.getName ^Class %) "clojure.lang.") outer-classes)
        _ (run! #(WatchableMethods/loadClosureClasses %) outer-classes)
        prefixes (group-by #(.getClassLoader ^Class %) outer-classes)
        nested? (fn [^Class type]
                  (some #(str/starts-with? (.getName type) (str (.getName ^Class %) "$")) (prefixes (.getClassLoader type))))]
    (->> (when (seq outer-classes) (list-loaded-classes))
         (filter #(and (.isAssignableFrom AFunction %) (nested? %)))
         (mapcat list-body-methods))))

(defn compiled-for?
  "Returns true if `type` is the class of the `defn` of `target`, and not of a function that it was given."
  [^Class type ^Var target]
  (let [[namespace-part name-part] (str/split (names/get-function-class-name target) #"\$" 2)
        ;; Inside a `let`, or early in clojure.core, the name gains outer classes or a number.
        class-name (str/replace (.getName type) #"__\d+$" "")]
    (and (str/starts-with? class-name (str namespace-part "$")) (str/ends-with? class-name (str "$" name-part)))))

(defn find-linked-classes
  "Returns a map from each of `vars` to the classes that directly linked callers may call for it. There
  are several after a redefinition, and none of them need be the class of the var's value."
  [vars]
  (let [vars-by-class-name (into {} (map (juxt names/get-function-class-name identity)) vars)
        get-var #(vars-by-class-name (.getName ^Class %))]
    (->> (list-loaded-classes)
         (filter #(and (get-var %) (.isAssignableFrom AFunction %) (directly-linkable? %)))
         (group-by get-var))))
