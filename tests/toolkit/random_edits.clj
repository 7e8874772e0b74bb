;; Edits a generated project at random. After each edit it compares `reload!` with a fresh load, which
;; is a load of the same project under new namespace names.

(require '[clojure.java.io :as io] '[clojure.string :as str])

;; A project is {:functions :methods :extensions :styles :dispatch-key :signatures}. Namespace 0 has the
;; multimethod and the protocol. A function is {:ns :name :value :callee [ns name]}, in source order.

(def namespace-count 4)
(def ^:dynamic ^java.util.Random *random* nil)
(defn pick [items] (when (seq items) (nth (vec items) (.nextInt *random* (count items)))))
(defn pick-namespace [] (.nextInt *random* (int namespace-count)))
(defn generate-name [] (str "f" (.nextInt *random* 1000000)))

(defn render-namespace [{:keys [functions styles] :as project} prefix index]
  (let [own (filter #(= index (:ns %)) functions)
        callees (remove #(= index (first %)) (keep :callee own))
        required (sort (disj (into #{0} (map first) callees) index))
        ;; An alias depends on what else is required, so it comes to mean other namespaces.
        aliases (zipmap required (map #(str "a" %) (range)))
        qualify (fn [[ns name]]
                  (if (or (= ns index) (#{:refer :refer-all} (styles index))) name (str (aliases ns) "/" name)))
        in-base #(if (zero? index) % (str "a0/" %))]
    (str/join
     "\n"
     (concat
      [(str "(ns " prefix ".n" index " (:require clojure.string")]
      (for [ns required]
        (str "[" prefix ".n" ns " :as " (aliases ns)
             (case (styles index)
               :refer (str " :refer [" (str/join " " (distinct (for [[owner name] callees :when (= owner ns)] name))) "]")
               :refer-all " :refer :all"
               nil)
             "]"))
      ["))"]
      (when (zero? index)
        [(str "(defmulti choose " (:dispatch-key project) ")")
         (str "(defprotocol Sized " (str/join " " (map #(str "(" % " [x])") (:signatures project))) ")")])
      (for [{:keys [name value callee]} own]
        (str "(defn " name " [] [" value " " (when callee (str "(" (qualify callee) ")")) "])"))
      (for [[dispatch [ns value]] (:methods project) :when (= ns index)]
        (str "(defmethod " (in-base "choose") " " dispatch " [_] " value ")"))
      (for [[type [ns value]] (:extensions project) :when (= ns index)]
        (str "(extend-protocol " (in-base "Sized") " " type " (size [_] " value "))"))))))

(defn write-project! [project prefix]
  (dotimes [index namespace-count]
    (let [file (io/file prefix (str "n" index ".clj"))]
      (io/make-parents file)
      (spit file (render-namespace project prefix index)))))

(defn list-namespaces [prefix] (map #(symbol (str prefix ".n" %)) (range namespace-count)))

(defn observe
  "Returns what the namespaces define, and what each function, method and extension returns."
  [prefix]
  (let [call (fn [f & arguments] (try (apply f arguments) (catch Throwable _ :threw)))
        base (ns-interns (first (list-namespaces prefix)))]
    {:vars (mapv (fn [ns] (into (sorted-map) (for [[sym it] (ns-interns ns)] [sym (call it)]))) (list-namespaces prefix))
     :aliases (mapv #(update-vals (dissoc (ns-aliases %) '__r) (comp last str)) (list-namespaces prefix))
     :methods (mapv #(call (base 'choose) {:left % :right (- 2 %)}) (range 3))
     :extensions (mapv #(call (base 'size) %) ["text" 1 :keyword])}))

(defn observe-fresh-load [project]
  (let [prefix (str (gensym "fresh"))]
    (write-project! project prefix)
    (try (apply require (list-namespaces prefix))
         (observe prefix)
         (catch Exception _ :failed)
         (finally (run! remove-ns (list-namespaces prefix))
                  (run! io/delete-file (reverse (file-seq (io/file prefix))))))))

(defn add-function [project]
  (let [ns (pick-namespace)
        callee (pick (filter #(<= (:ns %) ns) (:functions project)))]
    (update project :functions conj {:ns ns :name (generate-name) :value 0 :callee (some-> callee ((juxt :ns :name)))})))

(defn change-function
  "Applies `change` to a function, and unless `careless?` updates its callers."
  [project change careless?]
  (let [old (pick (:functions project))
        new (change old)
        get-id (juxt :ns :name)
        update-caller #(cond-> % (and (not careless?) (= (:callee %) (get-id old))) (assoc :callee (some-> new get-id)))]
    (update project :functions #(into [] (comp (keep (fn [it] (if (= it old) new it))) (map update-caller)) %))))

(defn toggle [entries key]
  (if (and (entries key) (pick [true false])) (dissoc entries key) (assoc entries key [(pick-namespace) (pick (range 100))])))

(def edits
  [add-function
   #(change-function (add-function %) (constantly nil) (pick [true false]))
   #(change-function % (fn [it] (assoc it :name (generate-name))) (pick [true false]))
   #(change-function % (fn [it] (assoc it :ns (pick-namespace))) (pick [true false false]))
   #(change-function % (fn [it] (update it :value inc)) false)
   #(update % :functions (fn [functions] (conj (subvec functions 1) (first functions))))
   #(assoc-in % [:styles (pick-namespace)] (pick [:alias :refer :refer-all]))
   #(update % :methods toggle (pick (range 3)))
   #(update % :extensions toggle (pick ["String" "Long" "Object"]))
   #(update % :dispatch-key {:left :right :right :left})
   #(assoc % :signatures (pick [["size"] ["size" "weight"] ["size" "height"]]))])

(defn check-edit
  "Returns :agreed, or :named if a fresh load fails and `reload!` said so."
  [project prefix]
  (write-project! project prefix)
  (let [result (try (__r/reload!) (catch clojure.lang.ExceptionInfo thrown {:error thrown}))
        expected (observe-fresh-load project)
        failure {:result result :expected expected :files (map #(render-namespace project prefix %) (range namespace-count))}]
    (cond
      (= :failed expected) (if (or (:error result) (:differences result)) :named (throw (ex-info "Unreported failure" failure)))
      (or (:error result) (:differences result)) (throw (ex-info "False alarm" failure (:error result)))
      (= expected (observe prefix)) :agreed
      :else (throw (ex-info "Unreported difference" (assoc failure :actual (observe prefix)))))))

(defn check-random-edits
  "Returns the frequencies of the outcomes. An edit that breaks the project is then undone."
  [seed edit-count]
  (binding [*random* (java.util.Random. seed)]
    (let [prefix (str "edited" seed)
          initial (nth (iterate add-function {:functions [] :styles {} :dispatch-key :left :signatures ["size"]
                                              :methods {0 [1 10] 2 [2 12]} :extensions {"String" [3 5]}})
                       8)]
      (write-project! initial prefix)
      (apply require (list-namespaces prefix))
      (loop [project initial, outcomes []]
        (if (= edit-count (count outcomes))
          (frequencies outcomes)
          (let [edited ((pick edits) project)
                outcome (check-edit edited prefix)]
            (when (= :named outcome)
              (assert (= :agreed (check-edit project prefix))))
            (recur (if (= :named outcome) project edited) (conj outcomes outcome))))))))
