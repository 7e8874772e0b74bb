(ns clj-reload.core
  "A test double for clj-reload 1.0.0, which only Clojars has. It copies the behaviour that matters to
  `reload!`: the baseline is taken when this namespace loads; dependents are removed before anything
  compiles; and an unbalanced file throws a NullPointerException, even with {:throw false}."
  (:require [clojure.java.io :as io]
            [clojure.string :as str]))

(def ^:private load-order '[app.base app.middle app.apex])

(defn- read-files []
  (into {} (for [file (file-seq (io/file "src")) :when (.isFile file)] [(str file) (slurp file)])))

(def *state (atom {:since (System/currentTimeMillis) :texts (read-files)}))

(defn- get-path [ns-symbol]
  (str "src/" (str/replace ns-symbol "." "/") ".clj"))

(defn reload [_options]
  (let [texts (read-files)
        affected (vec (drop-while #(= (texts (get-path %)) (get-in @*state [:texts (get-path %)])) load-order))]
    (doseq [text (vals texts)]
      (try (read-string (str "[" text "\n]"))
           (catch RuntimeException _ (throw (NullPointerException.)))))
    (swap! *state assoc :texts texts)
    (doseq [ns-symbol affected]
      (remove-ns ns-symbol)
      (dosync (alter @#'clojure.core/*loaded-libs* disj ns-symbol)))
    (reduce (fn [result ns-symbol]
              (try (Compiler/load (java.io.StringReader. (texts (get-path ns-symbol))) (subs (get-path ns-symbol) 4) "source.clj")
                   (update result :loaded conj ns-symbol)
                   (catch Exception thrown (reduced (assoc result :failed ns-symbol :exception thrown)))))
            {:unloaded (vec (reverse affected)) :loaded []}
            affected)))
