(ns fusee.toolkit.change-log
  "The vars and methods of the host that evals have changed, each with its original state."
  (:require [fusee.impl.printer.realized :as realized]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.var-snapshots :as var-snapshots])
  (:import (clojure.lang Atom MultiFn Var Var$Unbound)
           (fusee.jvm.evaluation RetainedOriginals)
           (fusee.jvm.support HostChanges$Change)
           (java.util Date)))

(def ^:private max-strong-value-count 10000)

(def ^:private entries
  "A map from key to {:var :original :original-meta :kind :id :session :at :host-change}, with :multimethod
  and :dispatch for a method. fusee.toolkit.changes serializes the updates."
  (atom {}))

(defn- get-key [change]
  (if (:multimethod change) [(:multimethod change) (:dispatch change)] (:var change)))

(defn- small-value?
  "Returns true if `value` is code, or persistent data of a bounded size."
  [value]
  (let [branch? #(or (instance? Atom %) (and (coll? %) (counted? %) (or (record? %) (realized/standard-class? (class %)))))
        small-leaf? #(or (nil? %) (boolean? %) (number? %) (ident? %) (fn? %) (var? %) (class? %) (instance? MultiFn %)
                         (instance? Var$Unbound %) (and (string? %) (< (count %) 10000)))
        nodes (take max-strong-value-count (tree-seq branch? #(if (instance? Atom %) [@%] (seq %)) value))]
    (and (< (count nodes) (long max-strong-value-count)) (every? #(or (branch? %) (small-leaf? %)) nodes))))

(defn- hold-original
  "Returns a function that returns `value`, which eval `id` has replaced in `target`. A large one yields to the host."
  [value id target]
  (if (small-value? value)
    (constantly value)
    (let [reference (RetainedOriginals/hold value (long id) (str (symbol target)))]
      #(or (.get reference) :fusee/collected))))

(defn- get-kind [original {:keys [multimethod new]}]
  (cond multimethod :method
        (identical? var-snapshots/absent original) :added
        (identical? var-snapshots/absent new) :removed
        (definitions/protocol? new) :protocol
        :else :redefined))

(defn find-entry
  "Returns the entry for the var or method of `change`, which is a difference or an entry, or nil."
  [change]
  (@entries (get-key change)))

(defn list-entries
  "Returns the entries, oldest first."
  []
  (sort-by (juxt :at :id #(symbol (:var %))) (vals @entries)))

(defn record!
  "Records that the eval `author`, {:id :session}, made `difference`. `register` returns the HostChanges
  handle for a new entry."
  [difference author register]
  (let [entry (or (find-entry difference)
                  (assoc (select-keys difference [:var :multimethod :dispatch])
                         :original (hold-original (:old difference) (:id author) (:var difference))
                         :original-meta (:old-meta difference)
                         :host-change (register difference)))]
    (swap! entries assoc (get-key difference)
           (assoc entry :kind (get-kind ((:original entry)) difference) :id (:id author) :session (:session author) :at (Date.)))))

(defn remove-entry! [entry]
  (.unregister ^HostChanges$Change (:host-change entry))
  (swap! entries dissoc (get-key entry)))

(defn original?
  "Returns true if `value` is what the var or method of `entry` had before any eval changed it."
  [entry value]
  (identical? ((:original entry)) value))

(defn superseded?
  "Returns true if the namespace of `entry` has been removed, or has a new var of the same name."
  [{^Var target :var}]
  (let [namespace (.ns target)]
    (or (not (identical? namespace (find-ns (ns-name namespace))))
        (not (identical? target (or (.findInternedVar namespace (.sym target)) target))))))

(defn- restore-var! [^Var target original original-meta]
  (if (identical? var-snapshots/absent original)
    (ns-unmap (.ns target) (.sym target))
    (do (when-not (identical? target (.findInternedVar (.ns target) (.sym target)))
          (ns-unmap (.ns target) (.sym target))
          (.refer (.ns target) (.sym target) target))
        (.bindRoot target original)
        (reset-meta! target original-meta)
        (.setDynamic target (boolean (:dynamic original-meta)))
        (when (definitions/protocol? original) (-reset-methods original)))))

(defn restore!
  "Restores the var or method of `entry` to its original state. Returns false if that has been garbage collected."
  [{:keys [^MultiFn multimethod dispatch original-meta] :as entry}]
  (let [original ((:original entry))]
    (cond (identical? :fusee/collected original) nil
          (not multimethod) (restore-var! (:var entry) original original-meta)
          (identical? var-snapshots/absent original) (.removeMethod multimethod dispatch)
          :else (.addMethod multimethod dispatch original))
    (not (identical? :fusee/collected original))))
