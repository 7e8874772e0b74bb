(ns fusee.toolkit.finding
  "Searches for namespaces, vars and class members."
  (:require [clojure.string :as str]
            [fusee.impl.output :as output]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.listing :as listing]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.var-index :as var-index]
            [fusee.toolkit.sources :as sources])
  (:import (clojure.lang Var)
           (fusee.jvm.support ScratchNamespaces)
           (java.lang.reflect Constructor Executable Field Member Method Modifier)
           (java.util TreeMap)
           (java.util.regex Pattern)))

(defn- sort-by-rank
  "Sorts `items` by their namespace's name, `(get-name item)`: the project's, then libraries', then Clojure's."
  [get-name items]
  (let [project? (listing/project-predicate)
        get-rank (fn [ns-symbol]
                   (cond (or (project? ns-symbol) (str/starts-with? (name ns-symbol) ScratchNamespaces/PREFIX)) 0
                         (and (str/starts-with? (name ns-symbol) "clojure.") (names/clojure-name? ns-symbol)) 2
                         :else 1))
        by-name (TreeMap.)]
    (run! #(.put by-name (name (get-name %)) %) items)
    (into [] (mapcat (group-by (comp get-rank get-name) (.values by-name))) [0 1 2])))

(defn nses
  ([] (nses ""))
  ([match]
   (let [matches? (names/create-matcher match)
         visible? #(and (matches? (name %)) (not (names/internal? %)))
         loaded (into #{} (comp (map ns-name) (filter visible?) (filter names/loaded?)) (all-ns))
         candidates (listing/list-candidates)
         unloaded (filterv #(and (visible? (:ns %)) (not (loaded (:ns %)))) candidates)
         found (into loaded (sources/list-declared-namespaces unloaded))]
     (when (empty? found)
       (let [known (concat (map ns-name (names/list-namespaces)) (remove names/internal? (map :ns candidates)))]
         (output/print-remark "no namespace matches " (pr-str match) "." (names/format-suggestions (names/suggest-names match known)))))
     (into ^:fusee/inspection []
           (map (fn [ns-symbol] {:ns ns-symbol :loaded (contains? loaded ns-symbol)}))
           (sort-by-rank identity found)))))

(defn- grade-match
  "Returns 0 for an `exact?` name, 1 if `matches?` finds part of `var-name`, 2 if it finds part of the
  docstring of `target`, or nil."
  [^Var target var-name exact? matches?]
  (cond (exact? var-name) 0
        (matches? var-name) 1
        :else (let [doc (:doc (.meta target))]
                (when (and (string? doc) (matches? doc)) 2))))

(defn- parse-var-pattern
  "Returns [the namespaces to search, function from a var to its grade] for `match`."
  [match]
  (let [matches? (names/create-matcher match)]
    (if (instance? Pattern match)
      (let [qualified? (str/includes? (str match) "/")
            exact? #(re-matches match %)]
        [(names/list-namespaces) #(grade-match % (if qualified? (str (symbol %)) (.getName (.sym ^Var %))) exact? matches?)])
      (let [text (str/replace (str/trim (str (if (keyword? match) (symbol match) match))) #"^#'" "")
            [_ qualifier ^String simple-name] (or (re-matches #"([^/\s]+)/(.*)" text) [nil nil text])
            aliased (some->> qualifier symbol (get (ns-aliases *ns*)))
            in-namespace? (names/create-matcher (or qualifier ""))
            exact? #(.equals simple-name %)
            matches? (names/create-matcher simple-name)]
        [(filterv #(if aliased (identical? aliased %) (or (nil? qualifier) (in-namespace? (name (ns-name %)))))
                  (var-index/find-namespaces (names/create-lower-case-matcher simple-name)))
         #(grade-match % (.getName (.sym ^Var %)) exact? matches?)]))))

(defn- find-graded-vars
  "Returns [namespace-name [[grade var] …]], or nil if no var of `namespace` has a grade."
  [namespace get-grade]
  (when-some [hits (reduce (fn [hits target]
                             (if-some [grade (get-grade target)] (conj (or hits []) [grade target]) hits))
                           nil (names/list-interned-vars namespace))]
    [(ns-name namespace) hits]))

(defn vars [match]
  (let [[namespaces get-grade] (parse-var-pattern match)
        hits (->> (into [] (keep #(find-graded-vars % get-grade)) namespaces)
                  (sort-by-rank first)
                  (into [] (mapcat second)))]
    (when (empty? hits)
      (let [by-name (group-by name (map symbol (mapcat names/list-interned-vars (names/list-namespaces))))
            simple-name (str/replace (str match) #"^.*/" "")]
        (output/print-remark "no loaded var matches " (pr-str match) "."
                             (names/format-suggestions (mapcat by-name (names/suggest-names simple-name (keys by-name))))
                             " (__r/vars \"app.db/\"), with a slash, lists a namespace's vars, and (__r/nses) also shows what is not loaded.")))
    (into ^:fusee/inspection []
          (comp (mapcat (fn [grade] (filterv #(= grade (nth % 0)) hits))) (map #(definitions/describe-var (nth % 1))))
          [0 1 2])))

(defn- type->symbol [^Class type]
  (symbol (str/replace (.getTypeName type) #"^java\.lang\.(?=[A-Z])" "")))

(defn- describe-member [^Member member]
  (definitions/create-sparse-map
   :name (if (instance? Constructor member) 'new (symbol (.getName member)))
   :kind (condp instance? member Constructor :constructor Method :method :field)
   :params (when (instance? Executable member) (mapv type->symbol (.getParameterTypes ^Executable member)))
   :type (condp instance? member
           Method (type->symbol (.getReturnType ^Method member))
           Field (type->symbol (.getType ^Field member))
           nil)
   :static (when (Modifier/isStatic (.getModifiers member)) true)))

(defn members [target]
  (let [type (names/->class target)
        inherited? #(and (not= Object type) (= Object (.getDeclaringClass ^Member %)))
        ;; A bridge method repeats another with a wider return type, or exposes one of a non-public superclass.
        methods (->> (sort-by #(.isBridge ^Method %) (.getMethods type))
                     (group-by (fn [^Method member] [(.getName member) (vec (.getParameterTypes member))]))
                     (map (comp first val)))]
    (->> (concat (.getConstructors type) (.getFields type) methods)
         (remove inherited?)
         ;; The Clojure compiler's internal fields of records and functions.
         (remove #(and (instance? Field %) (re-find #"^(const)?__" (.getName ^Field %))))
         (map describe-member)
         (sort-by (juxt :kind :name (comp count :params) (comp str :params)))
         (into ^:fusee/inspection []))))
