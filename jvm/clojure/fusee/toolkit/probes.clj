(ns fusee.toolkit.probes
  "Chooses the methods to instrument for a target. A probe is {:method :role :sym :style}, optionally with
  :instance and :filter. :role is a Subscription$Role, and :style says how arguments are presented."
  (:require [clojure.string :as str]
            [fusee.impl.output :as output]
            [fusee.toolkit.function-classes :as function-classes]
            [fusee.toolkit.names :as names])
  (:import (clojure.lang AFunction IRecord ISeq IType MultiFn Var)
           (fusee.jvm.inspection Inspector)
           (fusee.jvm.instrumentation Subscription Subscription$Role WatchableMethods)
           (fusee.jvm.natives Library)
           (java.lang.reflect Executable Method Modifier)
           (java.util.function BiPredicate)))

(def ^:private max-probe-count 2000)

(defn- get-function-style [^Method method]
  (if (or (= "doInvoke" (.getName method)) (= ISeq (last (.getParameterTypes method)))) :variadic :function))

(defn- create-function-probe [entry-point role sym]
  (assoc entry-point :role role :sym sym :style (get-function-style (:method entry-point))))

(defn create-function-probes
  "Returns the probes that see each call of the function `f`."
  [f role sym]
  (map #(create-function-probe % role sym) (function-classes/list-entry-points f)))

(defn create-closure-probes
  "Returns the probes for the closures in `outer-classes`."
  [outer-classes role]
  (for [method (function-classes/list-closure-methods outer-classes)]
    {:method method :role role}))

(defn- create-body-probes
  "Returns the probes for the lines and `catch` blocks of `functions`, which the target delegates to."
  [functions]
  (let [functions (map function-classes/unwrap-function (filter fn? functions))]
    (concat (mapcat #(create-function-probes % Subscription$Role/SHARED_CLOSURE nil) functions)
            (create-closure-probes (map class functions) Subscription$Role/SHARED_CLOSURE))))

(defn- list-implementations
  "Returns the methods of loaded classes that implement the abstract `methods` of `supertype`."
  [^Class supertype methods]
  (let [get-signature (fn [^Method method] [(.getName method) (.getParameterCount method)])
        signatures (set (map get-signature methods))]
    (->> (function-classes/list-loaded-classes)
         (filter #(.isAssignableFrom supertype %))
         (mapcat function-classes/list-declared-methods)
         (filter #(and (signatures (get-signature %)) (not (Modifier/isAbstract (.getModifiers ^Method %))))))))

(defn- create-protocol-probes
  "A call on a type that implements the protocol inline bypasses the var's function, which sees all others."
  [^Var target]
  (let [protocol @(:protocol (meta target))
        ^Class interface (:on-interface protocol)
        method-name (munge (name (symbol target)))
        _ (Inspector/loadClosures false (into-array Class [AFunction IType IRecord]))
        inline-methods (list-implementations interface (filter #(= method-name (.getName ^Method %)) (.getMethods interface)))
        extended? (reify BiPredicate
                    (test [_ _ arguments] (not (.isInstance interface (aget ^objects arguments 0)))))]
    (concat
     ;; Each `extend` sets the var to a new instance of the same class.
     (map #(assoc % :instance nil :filter extended?) (create-function-probes (.getRawRoot target) Subscription$Role/TARGET (symbol target)))
     (for [method inline-methods]
       {:method method :role Subscription$Role/TARGET :sym (symbol target) :style :protocol})
     (create-closure-probes (distinct (map #(.getDeclaringClass ^Method %) inline-methods)) Subscription$Role/SHARED_CLOSURE)
     (create-body-probes (keep (keyword (name (symbol target))) (vals (:impls protocol)))))))

(defn- create-plain-function-probes [^Var target]
  (let [f (function-classes/unwrap-function (.getRawRoot target))
        own-class? (function-classes/compiled-for? (class f) target)
        wrapped-classes (remove #{(class f)} (get (function-classes/find-linked-classes [target]) target))]
    (concat (create-function-probes f Subscription$Role/TARGET (symbol target))
            (for [method (mapcat function-classes/list-body-methods wrapped-classes)]
              (create-function-probe {:method method} Subscription$Role/WRAPPED_TARGET (symbol target)))
            (create-closure-probes (cond-> wrapped-classes own-class? (conj (class f))) Subscription$Role/CLOSURE)
            (create-closure-probes (when-not own-class? [(class f)]) Subscription$Role/SHARED_CLOSURE))))

(defn- create-var-probes [^Var target]
  (let [{:keys [macro inline protocol]} (meta target)
        root (.getRawRoot target)]
    (cond
      macro (names/throw-request-error (symbol target) " is a macro, which is not called at run time.")
      inline (names/throw-request-error (symbol target) " is inlined into its callers, so its calls cannot be seen. Watch a caller.")
      (not (and (.hasRoot target) (function-classes/function? root)))
      (names/throw-request-error (symbol target) " holds no function, so it has no calls to watch.")
      (var? protocol) (create-protocol-probes target)
      (instance? MultiFn root) (concat (create-function-probes root Subscription$Role/TARGET (symbol target))
                                       (create-body-probes (vals (methods root))))
      :else (create-plain-function-probes target))))

(defn- list-callable-methods
  "Returns the methods that `type` declares or inherits."
  [^Class type]
  (let [declared (mapcat function-classes/list-declared-methods (take-while some? (iterate #(.getSuperclass ^Class %) type)))]
    (->> (concat declared (remove #(.isBridge ^Method %) (.getMethods type)))
         (group-by (fn [^Method method] [(.getName method) (vec (.getParameterTypes method))]))
         (map (comp first val)))))

(defn- list-overloads [^Class type method-name]
  (if (= "new" method-name)
    (or (seq (.getDeclaredConstructors type)) (names/throw-request-error (.getName type) " has no constructor."))
    (let [methods (remove #(.isSynthetic ^Method %) (list-callable-methods type))
          method-names (sort (distinct (map #(.getName ^Method %) (remove #(= Object (.getDeclaringClass ^Method %)) methods))))]
      (or (seq (filter #(= (munge method-name) (munge (.getName ^Method %))) methods))
          (names/throw-request-error (.getName type) " has no method " method-name "." (names/format-suggestions (names/suggest-names method-name method-names))
                                     " Its methods: " (str/join ", " (take 40 (cons "new" method-names)))
                                     (when (<= 40 (count method-names)) (str " and " (- (count method-names) 39) " more")) ".")))))

(defn- create-method-probes [^Class type method-name sym]
  (let [{abstract true concrete false} (group-by #(Modifier/isAbstract (.getModifiers ^Executable %)) (list-overloads type method-name))
        methods (concat concrete (when abstract (or (seq (list-implementations type abstract)) abstract)))
        lambda-prefix (str "lambda$" method-name "$")
        own-receiver? (reify BiPredicate
                        (test [_ receiver _] (or (nil? receiver) (.isInstance type receiver))))]
    (concat (for [^Executable method methods]
              {:method method :role Subscription$Role/TARGET :sym sym :style :method
               :filter (when-not (.isAssignableFrom type (.getDeclaringClass method)) own-receiver?)})
            (for [^Method method (mapcat function-classes/list-declared-methods (distinct (map #(.getDeclaringClass ^Executable %) methods)))
                  :when (str/starts-with? (.getName method) lambda-prefix)]
              {:method method :role Subscription$Role/CLOSURE}))))

(defn- create-throwable-probes [^Class type sym]
  (for [constructor (.getDeclaredConstructors type)]
    {:method constructor :role Subscription$Role/CREATION :sym sym :style :throwable}))

(defn- list-type-methods
  "Returns the methods that the programmer wrote, which for a record leaves out those of a map."
  [^Class type clojure-type?]
  (let [interfaces (remove #(re-find #"^(clojure|java)\." (.getName ^Class %)) (.getInterfaces type))
        protocol-method-names (set (map #(.getName ^Method %) (mapcat function-classes/list-declared-methods interfaces)))]
    (filter (fn [^Method method] (if clojure-type? (protocol-method-names (.getName method)) (not (.isSynthetic method))))
            (function-classes/list-declared-methods type))))

(defn- create-callee-probes [pattern]
  (let [matches? (names/create-matcher pattern)]
    (concat
     (for [namespace (names/list-namespaces)
           :when (matches? (str (ns-name namespace)))
           ^Var candidate (names/list-interned-vars namespace)
           :let [root (.getRawRoot candidate)]
           :when (and (or (fn? root) (instance? MultiFn root)) (not (:macro (meta candidate))))
           probe (create-function-probes root Subscription$Role/CALLEE (symbol candidate))]
       probe)
     (for [^Class type (function-classes/list-loaded-classes)
           :let [clojure-type? (or (.isAssignableFrom IType type) (.isAssignableFrom IRecord type))]
           :when (and (matches? (if clojure-type? (str/replace (.getPackageName type) \_ \-) (.getName type)))
                      (not (.isAssignableFrom AFunction type))
                      (not (re-find #"__init$|^fusee\.(?!scratch)" (.getName type)))
                      (Library/isInitialized type))
           ^Method method (list-type-methods type clojure-type?)]
       {:method method :role Subscription$Role/CALLEE :style (if clojure-type? :protocol :method)
        :sym (symbol (.getName type) (cond-> (.getName method) clojure-type? clojure.lang.Compiler/demunge))}))))

(defn- describe-method [^Executable method]
  (str (.getName (.getDeclaringClass method)) "/" (if (instance? Method method) (.getName method) "new")
       "(" (str/join ", " (map #(.getSimpleName ^Class %) (.getParameterTypes method))) ")"))

(defn- find-obstacle [probe]
  (WatchableMethods/findObstacle (:method probe)))

(defn- select-watchable
  "Returns the `probes` that can be installed. Refuses if no entry point is among them, and names those left out."
  [sym probes]
  (let [entry-points (filter :sym probes)
        obstacles (keep #(some->> (find-obstacle %) (str (describe-method (:method %)) " ")) entry-points)]
    (when (= (count obstacles) (count entry-points))
      (names/throw-request-error sym " cannot be watched: " (or (first obstacles) "its class declares no method to call") ". Watch a caller."))
    (when (seq obstacles)
      (output/print-remark "not watched: " (str/join "; " (take 5 obstacles))
                           (when (< 5 (count obstacles)) (str "; and " (- (count obstacles) 5) " more methods"))))
    (remove find-obstacle probes)))

(defn- remove-duplicates [probes]
  (let [seen (java.util.HashSet.)]
    (into [] (filter #(.add seen [(:method %) (System/identityHashCode (:instance %))])) probes)))

(defn find-probes
  "Returns the probes for `target`, and for the callees in namespaces that match `callee-pattern`, if that is not nil."
  [{:keys [kind sym classes method-name] :as target} callee-pattern]
  (let [own-probes (select-watchable sym (case kind
                                           :var (create-var-probes (:var target))
                                           :method (mapcat #(create-method-probes % method-name sym) classes)
                                           :throwable (mapcat #(create-throwable-probes % sym) classes)))
        callee-probes (when callee-pattern
                        (or (seq (remove find-obstacle (create-callee-probes callee-pattern)))
                            (names/throw-request-error ":callees " (pr-str callee-pattern) " matches no loaded namespace or class that has"
                                                       " functions. (__r/nses \"part\") lists namespaces.")))
        probes (take (inc (long max-probe-count)) (concat own-probes callee-probes))]
    (when (< (long max-probe-count) (count probes))
      (names/throw-request-error "Watching " sym " would instrument more than " max-probe-count " methods, which is the limit. "
                                 (if callee-pattern "Narrow :callees." "Watch the method of one implementing class.")))
    (remove-duplicates probes)))

(defn create-subscription
  "Returns the Subscription of `owner` for `probe`. The probe is its label."
  [owner {:keys [method role instance filter] :as probe}]
  (Subscription. owner method role probe instance filter))
