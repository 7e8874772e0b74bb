(ns fusee.toolkit.watch-targets
  "Resolves the argument of `watch!` to a target: {:kind :sym}, with :var for the kind :var, and with
  :classes for :method (which also has :method-name) and :throwable."
  (:require [clojure.string :as str]
            [fusee.toolkit.names :as names])
  (:import (clojure.lang Namespace RT Symbol)
           (fusee.jvm.natives Library)))

(defn- load-class [class-name]
  (try (RT/classForNameNonLoading class-name)
       (catch ClassNotFoundException _ nil)))

(defn- find-class
  "Returns the class that `class-name` stands for, or nil if it is not spelled like the name of a class."
  ^Class [class-name]
  (let [imported (.getMapping ^Namespace *ns* (symbol class-name))]
    (cond
      (class? imported) imported
      (re-find #"(^|\.)\p{Lu}[^.]*$" class-name) (names/->class class-name)
      :else (or (first (Library/findClasses class-name)) (load-class class-name)))))

(defn- list-same-named-classes
  "Returns `type` and the classes of its name in other class loaders."
  [^Class type]
  (vec (distinct (cons type (Library/findClasses (.getName type))))))

(defn- create-method-target [^Class type method-name]
  (let [method-name (if (#{"new" "<init>"} method-name) "new" (str/replace-first method-name #"^\." ""))]
    {:kind :method
     :sym (symbol (.getName type) method-name)
     :classes (list-same-named-classes type)
     :method-name method-name}))

(defn- create-class-target [^Class type]
  (when-not (.isAssignableFrom Throwable type)
    (names/throw-request-error (.getName type) " is a class, and not a Throwable. Name one of its methods, as in '" (.getName type)
                               "/METHOD, or its constructors with '" (.getName type) "/new. (__r/members '" (.getName type) ") lists them."))
  {:kind :throwable :sym (symbol (.getName type)) :classes (list-same-named-classes type)})

(defn- create-var-target [target]
  (let [found (names/->var target)]
    {:kind :var :sym (symbol found) :var found}))

(defn- resolve-symbol [^Symbol sym]
  (let [qualifier (namespace sym)
        simple-name (name sym)]
    (cond
      qualifier
      (let [^Namespace home (names/find-namespace (symbol qualifier))
            type (cond (nil? home) (find-class qualifier)
                       (nil? (.findInternedVar home (symbol simple-name))) (first (Library/findClasses qualifier)))]
        (if type (create-method-target type simple-name) (create-var-target sym)))

      (var? (.getMapping ^Namespace *ns* sym))
      (create-var-target sym)

      (re-matches #"\w.*\." simple-name)
      (create-method-target (names/->class (subs simple-name 0 (dec (count simple-name)))) "new")

      :else
      (if-some [type (find-class simple-name)] (create-class-target type) (create-var-target sym)))))

(defn resolve-target
  "Returns the target for a symbol, a var, a function, a class, a definition or a site."
  [target]
  (cond (class? target) (create-class-target target)
        (var? target) (create-var-target target)
        :else (resolve-symbol (names/->symbol target))))
