(ns fusee.impl.result
  "Builds the text of an eval's value, and the footer lines that state what the text omits."
  (:require [fusee.impl.exceptions :as exceptions]
            [fusee.impl.image :as image]
            [fusee.impl.printer :as printer])
  (:import (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.natives Library)
           (fusee.jvm.printing Printout)
           (java.util Collection Map)))

(def ^:private value-budget 12000)

(def ^:private prefix-budget
  "For a collection that is shown with its shape."
  4000)

(def ^:private shape-heading "\n;; shape\n")

(defn print-safely
  "Returns the Printout of `value`, or the throwable if printing fails. Throws if `evaluation` is cancelled."
  ([evaluation value]
   ;; An inspection result may ask for a smaller budget.
   (print-safely evaluation value (or (when (printer/inspection? value) (:fusee/print-budget (meta value))) value-budget)))
  ([^Evaluation evaluation value budget]
   (try (printer/print-value value budget)
        (catch Throwable thrown
          (if (.isOver evaluation) (throw thrown) thrown)))))

(defn holds-task?
  "Returns true if `printed`, a result of `print-safely`, shows a task."
  [printed]
  (and (instance? Printout printed) (pos? (.countTag ^Printout printed :task))))

(defn- print-prefix-and-shape
  "Returns the Printouts of a prefix of `value` and of its shape, or nil if either cannot be printed."
  [evaluation value get-shape]
  (let [shape-budget (- (long value-budget) (long prefix-budget) (count shape-heading))
        ;; A host thread may empty a collection while it is read. The result then has no shape.
        shape (try (get-shape value) (catch RuntimeException _ nil))
        printouts (when shape [(print-safely evaluation value prefix-budget) (print-safely evaluation shape shape-budget)])]
    (when (every? #(instance? Printout %) printouts)
      printouts)))

(defn- shows-shape? [value ^Printout printout]
  (and (.isOverBudget printout)
       (or (coll? value) (instance? Collection value) (instance? Map value) (.isArray (class value)))
       (not (printer/inspection? value))))

(def ^:private tag-notes
  [[:secret "masked — " "secret" "secrets" " · select the string itself from @(__r/res %d) to print it"]
   [:unrealized "not realized — " "lazy seq" "lazy seqs" " · select one from @(__r/res %d) to realize and print it"]
   [:opaque "opaque — " "object" "objects"
    " whose text could be unbounded or run code · select one from @(__r/res %d) and pass it to __r/inspect-object"]])

(defn- add-notes! [id ^Printout printout]
  (when-some [omissions (.describeOmissions printout)]
    (Library/addNote id (str "truncated — " omissions " · @(__r/res " id ") is the whole value")))
  (doseq [[tag label singular plural ^String hint] tag-notes
          :let [tag-count (.countTag printout tag)]
          :when (pos? tag-count)]
    (Library/addNote id (str label tag-count " " (if (== 1 tag-count) singular plural) (.replace hint "%d" (str id))))))

(defn render-value
  "Returns the text for `value`, given `printed`, the result of `print-safely`. Adds its footer lines
  and image to `evaluation`. `get-shape` describes a collection that is over the budget."
  [^Evaluation evaluation value printed get-shape]
  (let [id (.-id evaluation)]
    (if (instance? Throwable printed)
      (str "Evaluation succeeded, but printing the value failed. @(__r/res " id ") is the whole value.\n"
           (exceptions/explain printed id))
      (let [[prefix shape] (when (shows-shape? value printed) (print-prefix-and-shape evaluation value get-shape))]
        (when (image/image? value)
          (image/attach-image! id value))
        (add-notes! id (or prefix printed))
        (if shape (str prefix shape-heading shape) (str printed))))))
