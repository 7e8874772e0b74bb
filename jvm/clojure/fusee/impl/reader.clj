(ns fusee.impl.reader
  "Reads the code of an eval, one form at a time."
  (:import (clojure.lang Compiler LineNumberingPushbackReader RT)
           (java.io StringReader)))

(defonce ^{:doc "The sentinel that `read-form` returns at the end of the code."} end-of-input (Object.))

(defn open-reader
  "Returns a reader of `text` that tracks lines and columns."
  ^LineNumberingPushbackReader [^String text]
  (LineNumberingPushbackReader. (StringReader. text) (int (min 8192 (+ 2 (.length text))))))

(defn skip-to-form!
  "Skips whitespace and comments in `source`. Returns false if that reaches the end."
  [^LineNumberingPushbackReader source]
  (loop [in-comment? false]
    (let [unit (.read source)]
      (cond (neg? unit) false
            (or in-comment? (== unit (int \;))) (recur (not (== unit (int \newline))))
            (or (Character/isWhitespace unit) (== unit (int \,))) (recur false)
            :else (do (.unread source unit) true)))))

(defn read-form
  "Returns the next form of `source`, or `end-of-input`. Each read has a new class loader for record
  literals, because a loader that has resolved a name returns the same class after a reload."
  [source]
  (with-bindings {Compiler/LOADER (RT/makeClassLoader)}
    (read {:read-cond :allow :eof end-of-input} source)))
