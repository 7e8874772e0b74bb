(ns fusee.toolkit.var-snapshots
  "Snapshots of the vars and multimethods of the host, and the differences between two of them. Clojure
  has no hook for a redefinition, so the value that one replaces must be known beforehand."
  (:require [clojure.string :as str])
  (:import (clojure.lang ISeq MultiFn Namespace Var)
           (fusee.jvm.support ScratchNamespaces)
           (java.lang.ref SoftReference)))

(def absent
  "The state of a var or a method that does not exist."
  ::absent)

(deftype NamespaceSnapshot [^Namespace namespace mappings ^objects vars ^objects roots ^objects metadata multimethod-indices])

(deftype MultimethodSnapshot [^MultiFn multimethod target table])

(deftype SeqReference [^SoftReference reference])

(defn scratch-namespace? [namespace]
  (str/starts-with? (name (ns-name namespace)) ScratchNamespaces/PREFIX))

(defn tracked?
  "A scratch namespace matters only if evals are compiled with direct linking."
  [namespace]
  (or (not (str/starts-with? (name (ns-name namespace)) "fusee."))
      (and (:direct-linking *compiler-options*) (scratch-namespace? namespace))))

(defn- hold-root
  "A var may advance through a lazy seq, whose head a snapshot must not retain."
  [root]
  (if (instance? ISeq root) (SeqReference. (SoftReference. root)) root))

(defn- get-root [^NamespaceSnapshot snapshot ^long index]
  (let [held (aget ^objects (.-roots snapshot) index)]
    (if (instance? SeqReference held) (or (.get ^SoftReference (.-reference ^SeqReference held)) :fusee/collected) held)))

(defn- list-own-vars [^Namespace namespace mappings]
  (object-array (reduce-kv (fn [vars _ value]
                             (if (and (instance? Var value) (identical? namespace (.ns ^Var value))) (conj vars value) vars))
                           [] mappings)))

(defn- same-vars? [^NamespaceSnapshot snapshot]
  (let [^objects vars (.-vars snapshot)]
    (loop [index 0]
      (or (== index (alength vars))
          (let [^Var target (aget vars index)]
            (and (identical? (.getRawRoot target) (get-root snapshot index))
                 (identical? (.meta target) (aget ^objects (.-metadata snapshot) index))
                 (recur (inc index))))))))

(defn- snapshot-namespace [^Namespace namespace ^NamespaceSnapshot previous]
  (let [mappings (.getMappings namespace)
        same-mappings (and previous (identical? mappings (.-mappings previous)))]
    (if (and same-mappings (same-vars? previous))
      previous
      (let [^objects vars (if same-mappings (.-vars previous) (list-own-vars namespace mappings))
            ^objects roots (amap vars index _ (hold-root (.getRawRoot ^Var (aget vars index))))]
        (NamespaceSnapshot. namespace mappings vars roots (amap vars index _ (.meta ^Var (aget vars index)))
                            (areduce roots index found nil (if (instance? MultiFn (aget roots index)) (conj found index) found)))))))

(defn- add-multimethods [multimethods ^NamespaceSnapshot snapshot]
  (reduce (fn [found index]
            (let [^MultiFn root (aget ^objects (.-roots snapshot) (int index))]
              (if (contains? found root)
                found
                (assoc found root (MultimethodSnapshot. root (aget ^objects (.-vars snapshot) (int index)) (.getMethodTable root))))))
          multimethods (reverse (.-multimethod-indices snapshot))))

(defn take-snapshot
  "Returns a snapshot of the host, which shares what has not changed with `previous`, a snapshot or nil."
  [previous]
  (let [revision Var/rev
        namespaces (into {} (comp (filter tracked?) (map (fn [it] [it (snapshot-namespace it (get (:namespaces previous) it))]))) (all-ns))
        multimethods (reduce add-multimethods {} (vals namespaces))]
    {:revision revision :namespaces namespaces :multimethods multimethods
     :versions (object-array (-> []
                                 (into (mapcat (fn [^NamespaceSnapshot it] [(.-namespace it) (.-mappings it)])) (vals namespaces))
                                 (into (mapcat (fn [^MultimethodSnapshot it] [(.-multimethod it) (.-table it)])) (vals multimethods))))}))

(defn- same-versions?
  "`versions` has each namespace followed by its mappings, and each multimethod followed by its
  table. It is a flat array because this runs twice for every form."
  [^objects versions]
  (loop [index 0]
    (or (== index (alength versions))
        (let [subject (aget versions index)
              current (if (instance? Namespace subject) (.getMappings ^Namespace subject) (.getMethodTable ^MultiFn subject))]
          (and (identical? current (aget versions (inc index)))
               (recur (+ index 2)))))))

(defn current?
  "Returns true if nothing has changed since `snapshot` was taken. Var/rev counts the changes of all roots."
  [snapshot]
  (and snapshot (== Var/rev (long (:revision snapshot))) (same-versions? (:versions snapshot))))

(defn- index-vars [^NamespaceSnapshot snapshot]
  (into {} (map-indexed (fn [index target] [target [(get-root snapshot index) (aget ^objects (.-metadata snapshot) (int index))]]))
        (.-vars snapshot)))

(defn- diff-vars [old-snapshot new-snapshot]
  (let [old-vars (index-vars old-snapshot)
        new-vars (index-vars new-snapshot)]
    (for [target (distinct (concat (keys old-vars) (keys new-vars)))
          :let [[old-root old-meta] (old-vars target [absent])
                [new-root] (new-vars target [absent])]
          :when (not (identical? old-root new-root))]
      {:var target :old old-root :new new-root :old-meta old-meta})))

(defn- diff-methods [^MultimethodSnapshot old-snapshot ^MultimethodSnapshot new-snapshot]
  (let [old-table (.-table old-snapshot)
        new-table (.-table new-snapshot)]
    (for [dispatch (when-not (identical? old-table new-table) (distinct (concat (keys old-table) (keys new-table))))
          :let [old-method (get old-table dispatch absent)
                new-method (get new-table dispatch absent)]
          :when (not (identical? old-method new-method))]
      {:var (.-target new-snapshot) :multimethod (.-multimethod new-snapshot) :dispatch dispatch :old old-method :new new-method})))

(defn diff-snapshots
  "Returns {:var :old :new} for each var and method that differs, in what both snapshots cover. A var also
  has :old-meta, and a method :multimethod and :dispatch."
  [old-snapshot new-snapshot]
  (let [diff-section (fn [section diff]
                       (mapcat (fn [[subject new-part]]
                                 (when-some [old-part (get (section old-snapshot) subject)]
                                   (when-not (identical? old-part new-part) (diff old-part new-part))))
                               (section new-snapshot)))]
    (vec (concat (diff-section :namespaces diff-vars) (diff-section :multimethods diff-methods)))))

(defn list-new-namespaces
  "Returns the namespaces that `new-snapshot` has and `old-snapshot` lacks."
  [old-snapshot new-snapshot]
  (remove (:namespaces old-snapshot) (keys (:namespaces new-snapshot))))
