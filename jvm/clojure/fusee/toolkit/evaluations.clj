(ns fusee.toolkit.evaluations
  "Reads the registry: evals, their values, output, tasks and failures, and sessions."
  (:require [fusee.impl.exceptions :as exceptions]
            [fusee.impl.natives :as natives]
            [fusee.task.handle :as handle]
            [fusee.toolkit.threads :as threads])
  (:import (fusee.jvm.evaluation Attribution Evaluation)
           (fusee.jvm.natives Library)
           (fusee.jvm.support RequestException)
           (fusee.jvm.task Task Task$Handle)
           (java.util Date)))

(defn- find-root-task
  "Returns the task of an eval, given its id, a task of it or a map with :id."
  ^Task [id]
  (cond (integer? id) (handle/get-root-task id)
        (instance? Task$Handle id) (handle/get-root-task (.getId (.-owner (.getTask ^Task$Handle id))))
        (and (map? id) (:id id)) (recur (:id id))
        (and (string? id) (re-matches #"\d{1,18}" id)) (recur (Long/parseLong id))
        :else (throw (RequestException. (str "Expected the id of an eval, such as 12, and got " (or (class id) "nil") "."
                                             (when (fn? id) " To measure a function, pass it to __r/profile-cpu."))))))

(defn- resolve-id [id]
  (.getId (.-owner (find-root-task id))))

(defn- millis->date [millis]
  (Date. (long millis)))

(defn get-task [id]
  (let [task (find-root-task id)]
    (.take task (Evaluation/getCurrent))
    (handle/wrap task)))

(defn list-evaluations []
  (mapv #(-> % (update :status keyword) (update :at millis->date)) (natives/query :evals)))

(defn get-log [id]
  (mapv #(update % :at millis->date) (natives/query {:log (resolve-id id)})))

(defn get-output-lines [id]
  (mapv :line (get-log id)))

(defn list-tasks [id]
  (let [started (.getRecentTasks (.-owner (find-root-task id)))
        dropped-count (dec (long (or (some-> ^Task (first started) .-id) 1)))]
    (when-some [caller (when (pos? dropped-count) (Evaluation/getCurrent))]
      (Library/addNote (.-id caller)
                   (str "dropped — the first " dropped-count " tasks of eval " (resolve-id id) " are no longer listed")))
    (mapv (fn [^Task task]
            {:id (.-id task)
             :parent (when (pos? (.-parentId task)) (.-parentId task))
             :state (handle/get-state task)
             :site (some-> (.getSite task) vector threads/frames->sites first)
             :started (millis->date (.-startMillis task))
             :ended (some-> (.getEndMillis task) millis->date)
             :outcome (.getOutcome task)
             :task (when (= :running (handle/get-state task)) (handle/wrap-reference task))})
          started)))

(defn scoped-fn [f]
  (let [caller (Evaluation/getCurrent)
        bound (bound-fn* f)]
    (fn [& arguments]
      (Attribution/credit caller #(apply bound arguments)))))

(defn list-sessions []
  (mapv #(update % :ns symbol) (natives/query :sessions)))

(defn release-results! []
  (natives/query {:release (or (some-> (Evaluation/getCurrent) .-id) 0)}))

(defn get-failure-data [throwable-or-id]
  (if (instance? Throwable throwable-or-id)
    (exceptions/throwable->failure throwable-or-id nil)
    (let [id (resolve-id throwable-or-id)
          task (if (instance? Task$Handle throwable-or-id) (.getTask ^Task$Handle throwable-or-id) (find-root-task id))]
      (when-not (#{:failed :cancelled} (handle/get-state task))
        (throw (RequestException. (str "Eval " id " has no failure: it is " (name (handle/get-state task)) "."))))
      (exceptions/throwable->failure (.take task (Evaluation/getCurrent)) id))))

(defn get-trace [throwable-or-id]
  (:trace (get-failure-data throwable-or-id)))

(defn get-failure-text [id]
  (let [failure-data (get-failure-data id)]
    (or (natives/query {:failure (resolve-id id)}) (exceptions/render failure-data))))
