(ns fusee.impl.output
  "Writes Fusee's own text (the manual, source listings, remarks) to the result of the current eval."
  (:import (fusee.jvm.evaluation Evaluation Ownership)
           (fusee.jvm.natives Library)
           (fusee.jvm.output Tees)))

(defn print-line
  "Concatenates `parts` and appends them, as one line, to the current eval's output. Unlike `println`,
  it writes nothing to the host's stdout. A rebound *out*, as in `with-out-str`, receives the line instead."
  [& parts]
  (let [line (apply str parts)
        ;; An eval's function on a thread of the host's has no bindings, but its stack shows the eval.
        id (or (some-> (Evaluation/getCurrent) .-id) (Ownership/findGuardedIdOfCurrentThread))
        thread (Thread/currentThread)]
    (if (and (Tees/isTee *out*) (or (Evaluation/getCurrent) (pos? (long id))))
      (Library/write (long id) (.getId thread) (.getName thread) (str line "\n"))
      (println line))))

(defn print-remark
  "Like `print-line`, as a Clojure comment. Use it to explain an empty or partial return value."
  [& parts]
  (apply print-line ";; " parts))
