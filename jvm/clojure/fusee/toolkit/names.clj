(ns fusee.toolkit.names
  "Resolves a caller's argument to a var, a namespace or a class, or throws an error with similar names."
  (:require [clojure.string :as str]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.listing :as listing])
  (:import (clojure.lang Compiler LazilyPersistentVector Namespace RT Symbol Var)
           (fusee.jvm.inspection Inspector)
           (fusee.jvm.natives Library)
           (fusee.jvm.support RequestException ScratchNamespaces)
           (java.lang.ref Reference WeakReference)
           (java.lang.reflect Method)
           (java.util Collections Locale Map WeakHashMap)
           (java.util.regex Pattern)))

(defn throw-request-error
  "Throws the concatenation of `parts` as an error that the result shows with no stack trace."
  [& parts]
  (throw (RequestException. (apply str parts))))

(defn jdk-name?
  "Returns true if `class-name`, or the symbol of a site, belongs to the JDK."
  [class-name]
  (some? (re-find #"^(java|javax|jdk|sun|com\.sun)\." (str class-name))))

(defn clojure-name?
  "Returns true if `sym`, a namespace or a qualified name, belongs to Clojure itself. Libraries such as
  clojure.tools.cli only share the prefix."
  [sym]
  (some? (re-find #"(?x) ^clojure\.
                    (?: (?: lang | spec | core\.specs | java\.basis | java\.browse | pprint | reflect | repl ) (?: [./$-] | $ )
                      | (?: core (?: \.(?: protocols | reducers | server ) )? | java\.(?: io | javadoc | process | shell )
                          | test (?: \.(?: junit | tap ) )? | data | datafy | edn | inspector | instant | main | math | set
                          | stacktrace | string | template | uuid | walk | xml | zip )
                        (?: [/$] | $ ) )"
                  (str sym))))

(defn format-suggestions
  "Returns a sentence that lists up to six of `names`, or nil if there are none."
  [names]
  (when (seq names) (str " Similar names: " (str/join ", " (take 6 (distinct names))) ".")))

(defn suggest-names
  "Returns the names in `candidates` that are similar to `mistyped`, most similar first, or nil."
  [mistyped candidates]
  (seq (Library/suggest (str mistyped) (mapv str candidates))))

(defn internal?
  "Returns true for one of Fusee's non-public namespaces, which searches leave out."
  [ns-symbol]
  (let [text (name ns-symbol)]
    (and (.startsWith text "fusee.")
         (not (.startsWith text ScratchNamespaces/PREFIX))
         (not (#{"fusee.api" "fusee.core" "fusee.task"} text)))))

(defn list-namespaces []
  (filterv #(not (internal? (.getName ^Namespace %))) (all-ns)))

(defn loaded?
  "Returns true if the namespace has been loaded. :as-alias creates one without loading it."
  [ns-symbol]
  (when-let [^Namespace found (find-ns ns-symbol)]
    (or (some? (.getMapping found 'ns)) (contains? (loaded-libs) ns-symbol))))

(defonce ^:private ^Map interned-cache (Collections/synchronizedMap (WeakHashMap.)))

(defn list-interned-vars
  "Returns the vars that `namespace` interns, sorted by name. They are a few of its hundreds of mappings,
  so they are cached until the mappings change, by weak references that keep no namespace alive."
  [^Namespace namespace]
  (let [mappings (.getMappings namespace)
        [^WeakReference cached-mappings cached-vars] (.get interned-cache namespace)]
    (if (identical? mappings (some-> cached-mappings .get))
      (let [^objects references cached-vars
            found (amap references index _ (.get ^WeakReference (aget references index)))]
        (Reference/reachabilityFence mappings)
        (LazilyPersistentVector/createOwning found))
      (let [add-if-interned (fn [found sym value]
                              (if (and (instance? Var value) (identical? namespace (.ns ^Var value)) (= sym (.sym ^Var value)))
                                (conj found value)
                                found))
            found (vec (sort-by #(.sym ^Var %) (reduce-kv add-if-interned [] mappings)))]
        (.put interned-cache namespace [(WeakReference. mappings) (object-array (map #(WeakReference. %) found))])
        found))))

(defn create-lower-case-matcher
  "Returns a predicate of lower-case strings for `pattern`, case-insensitive text in which * matches anything."
  [^String pattern]
  (let [^objects parts (object-array (remove empty? (str/split (.toLowerCase (.strip pattern) Locale/ROOT) #"\*")))]
    (fn [^String text]
      (loop [part-index 0, start 0]
        (or (== part-index (alength parts))
            (let [^String part (aget parts part-index)
                  index (.indexOf text part (int start))]
              (and (<= 0 index) (recur (inc part-index) (+ index (.length part))))))))))

(defn create-matcher
  "Returns a predicate of strings for `match`: a regex, or case-insensitive text in which * matches anything."
  [match]
  (cond
    (instance? Pattern match) #(.find (.matcher ^Pattern match ^String %))
    (or (string? match) (ident? match))
    (let [matches? (create-lower-case-matcher (str (if (keyword? match) (symbol match) match)))]
      #(matches? (.toLowerCase ^String % Locale/ROOT)))

    :else (throw-request-error "Expected a string, a symbol or a regex to match, but got "
                               (if (nil? match) "nil" (str "a " (.getName (class match)))) ".")))

(defn- find-holding-var
  "Returns the var whose root is `value`. Callers often forget to quote a symbol."
  [value]
  (let [holders (for [namespace (all-ns)
                      ^Var candidate (list-interned-vars namespace)
                      :when (identical? value (.getRawRoot candidate))]
                  candidate)
        class-name (.getName (class value))]
    (or (first (filter #(str/includes? class-name (str "$" (munge (name (symbol %))))) holders))
        (first holders))))

(defn- file->namespace
  "Returns the namespace name for a path such as src/shop/cart.clj, ignoring leading directories."
  [path]
  (let [segments (str/split (str/replace (str/replace path #"\.cljc?$" "") "_" "-") #"/")
        candidates (map #(symbol (str/join "." (drop % segments))) (range (count segments)))]
    (or (first (filter #(or (find-ns %) (classpath/find-source-path %)) candidates))
        (first candidates))))

(defn ->symbol
  "Returns the name of `target`: a symbol, var, keyword, namespace, class, string, path, result map or function."
  ^Symbol [target]
  (cond
    (symbol? target) target
    (or (var? target) (keyword? target)) (symbol target)
    (instance? Namespace target) (ns-name target)
    (class? target) (symbol (.getName ^Class target))
    (and (string? target) (re-find #"\.cljc?$" target)) (file->namespace target)
    (and (string? target) (not (str/blank? target))) (symbol (str/replace (str/trim target) #"^#?'" ""))
    (and (map? target) (some target [:sym :ns :class])) (recur (some target [:sym :ns :class]))
    (and (map? target) (string? (:file target))) (symbol (name (file->namespace (:file target))) "fn")
    :else (or (when-not (or (nil? target) (number? target) (boolean? target)) (some-> (find-holding-var target) symbol))
              (throw-request-error "Expected a quoted symbol, a var, a definition or a site, but got "
                                   (if (nil? target) "nil" (str "a " (.getName (class target)))) "."))))

(defn find-namespace
  "Returns the namespace that has `ns-symbol` as its alias, name or munged name, or nil."
  ^Namespace [ns-symbol]
  (or (.lookupAlias ^Namespace *ns* ns-symbol)
      (find-ns ns-symbol)
      (let [munged (munge (name ns-symbol))]
        (first (filter #(= munged (munge (name (ns-name %)))) (all-ns))))))

(defn on-classpath? [ns-symbol]
  (or (classpath/find-source-path ns-symbol) (classpath/compiled? ns-symbol)))

(defn throw-unknown-namespace [ns-symbol]
  (if (on-classpath? ns-symbol)
    (throw-request-error ns-symbol " is on the classpath but not loaded. (require '" ns-symbol ") loads it.")
    (let [known (distinct (concat (map ns-name (list-namespaces)) (map :ns (listing/list-candidates))))]
      (throw-request-error "No namespace " ns-symbol "."
                           (format-suggestions (concat (filter #(str/ends-with? % (str "." ns-symbol)) known)
                                                       (suggest-names ns-symbol known)))
                           " (__r/nses \"part\") searches."))))

(defn ->ns-symbol
  "Returns the name of the namespace of `target`, which must be loaded or on the classpath."
  [target]
  (let [given (->symbol target)
        ns-symbol (symbol (or (namespace given) (name given)))]
    (cond
      (find-namespace ns-symbol) (ns-name (find-namespace ns-symbol))
      (on-classpath? ns-symbol) ns-symbol
      :else (throw-unknown-namespace ns-symbol))))

(defn- find-vars-named [simple-name]
  (keep #(.findInternedVar ^Namespace % (symbol simple-name)) (list-namespaces)))

(defn find-type-constructor
  "Returns the ->Type var of the record or type that has `class-name`, or nil."
  [class-name]
  (when-let [[_ package simple-name] (re-matches #"(.+)\.([^.$]+)(\$.*)?" class-name)]
    (some-> (find-namespace (symbol package)) (.findInternedVar (symbol (str "->" simple-name))))))

(defn find-var-named
  "Returns the var for `sym`, or nil. An unqualified one resolves in *ns*, or else to the only var with that name."
  [^Symbol sym]
  (let [simple (symbol (name sym))]
    (if-let [qualifier (namespace sym)]
      (or (some-> (find-namespace (symbol qualifier)) (.findInternedVar simple))
          (find-type-constructor qualifier))
      (let [mapped (.getMapping ^Namespace *ns* simple)]
        (cond
          (var? mapped) mapped
          (class? mapped) (find-type-constructor (.getName ^Class mapped))
          :else (or (find-type-constructor (name sym))
                    (let [[only other] (find-vars-named (name sym))]
                      (when-not other only))))))))

(defn- load-class [class-name]
  (try (RT/classForNameNonLoading class-name) (catch ClassNotFoundException _ nil)))

(defn- find-java-method
  "Returns the Class/method symbol that `sym` spells, with a slash or a dot, or nil if no class has that method."
  [sym]
  (when-some [[_ class-name method-name] (re-matches #"([^/]+)(?:/\.?|\.)([^./]+)" (str sym))]
    (let [imported (.getMapping ^Namespace *ns* (symbol class-name))
          suffix (str "." class-name)
          named? (fn [^Class type] (or (= class-name (.getName type)) (.endsWith (.getName type) suffix)))
          has-method? (fn [^Class type]
                        (try (or (= "new" method-name)
                                 (some #(= method-name (.getName ^Method %)) (concat (.getMethods type) (.getDeclaredMethods type))))
                             ;; A class that cannot be linked has no callable method.
                             (catch LinkageError _ false)))]
      (when-some [^Class type (first (filter has-method? (if (class? imported) [imported] (filter named? (Inspector/listLoadedClasses)))))]
        (symbol (.getName type) method-name)))))

(defn throw-unknown-var [sym]
  (let [qualifier (some-> (namespace sym) symbol)
        owner (some-> qualifier find-namespace)
        java-method (when-not owner (find-java-method sym))
        same-name (map symbol (find-vars-named (name sym)))
        find-similar (fn [namespaces]
                (let [by-name (group-by name (map symbol (mapcat list-interned-vars namespaces)))]
                  (mapcat by-name (suggest-names (name sym) (keys by-name)))))]
    (cond
      java-method
      (throw-request-error sym " is a Java method, not a var" (when-not qualifier ", and is written Class/method") ". (__r/watch! '" java-method
                           " {:stack? true}) records its calls and callers, and (__r/members '" (namespace java-method) ") lists its signatures.")

      (and qualifier (not (some-> owner ns-name loaded?)) (or (on-classpath? qualifier) (empty? same-name)))
      (throw-unknown-namespace qualifier)

      (and (not qualifier) (next same-name))
      (throw-request-error sym " names " (count same-name) " vars; qualify it." (format-suggestions same-name))

      (special-symbol? sym)
      (throw-request-error sym " is a special form, not a var. (__r/doc '" sym ") describes it.")

      (and (not qualifier) (or (class? (.getMapping ^Namespace *ns* sym)) (load-class (name sym))))
      (throw-request-error sym " is a class, not a var. (__r/members '" sym ") lists its methods.")

      (and (not qualifier) (find-ns sym))
      (throw-request-error sym " is a namespace, not a var. (__r/outline '" sym ") lists its vars.")

      :else
      (throw-request-error "No var " sym "."
                           (format-suggestions (concat (when owner (find-similar [owner])) same-name (when-not owner (find-similar (list-namespaces)))))
                           " (__r/vars \"part\") searches."))))

(defn ->var ^Var [target]
  (if (var? target)
    target
    (let [sym (->symbol target)]
      (or (find-var-named sym) (throw-unknown-var sym)))))

(defn- find-class-named [^String text]
  (let [mapped (.getMapping ^Namespace *ns* (symbol text))]
    (or (when (class? mapped) mapped)
        (load-class text)
        (load-class (-> text (.replace \- \_) (.replace \/ \.)))
        (let [loaded (->> (Inspector/listLoadedClasses)
                          (remove #(or (.isHidden ^Class %) (.startsWith (.getName ^Class %) "compile__stub")))
                          (group-by #(.getName ^Class %)))
              by-simple-name (group-by #(subs % (inc (.lastIndexOf ^String % "."))) (keys loaded))
              simple (peek (str/split text #"[./]"))
              same (if (loaded text) [text] (by-simple-name simple))]
          (if (and (= 1 (count same)) (or (loaded text) (= simple text)))
            (first (loaded (first same)))
            (throw-request-error (if (and (next same) (= simple text))
                                   (str text " names " (count same) " classes; qualify it.")
                                   (str "No class " text "."))
                                 (format-suggestions (or same (mapcat by-simple-name (suggest-names simple (keys by-simple-name)))))))))))

(defn ->class
  "Returns the class for `target`: a class, its name, a map with :class, or an instance."
  ^Class [target]
  (cond
    (class? target) target
    (nil? target) (throw-request-error "Expected a class, its name or an instance, but got nil.")
    (or (symbol? target) (string? target) (and (map? target) (symbol? (:class target))))
    (find-class-named (str (->symbol target)))
    :else (class target)))

(defn get-function-class-name
  "Returns the name of the class that `defn` compiles for the var `target`."
  [^Var target]
  (str (Compiler/munge (str (ns-name (.ns target))))
       "$"
       (.replace (Compiler/munge (name (.sym target))) "." "_DOT_")))
