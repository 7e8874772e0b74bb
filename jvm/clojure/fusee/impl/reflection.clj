(ns fusee.impl.reflection
  "Reads private state of Clojure's objects, where the public methods would block or run code."
  (:import (clojure.lang Delay IPending LazySeq)
           (fusee.jvm.support JdkAccess)
           (java.lang.reflect Field)))

(defn find-field
  "Returns the accessible field `field-name` of `type`, or nil if this version of Clojure has none."
  ^Field [^Class type ^String field-name]
  (try (doto (.getDeclaredField type field-name) (.setAccessible true))
       (catch NoSuchFieldException _ nil)))

(def ^:private ^Field delay-body (find-field Delay "fn"))
(def ^:private ^Field lazy-body (find-field LazySeq "fn"))
(def ^:private ^Field lazy-result (find-field LazySeq "sv"))
(def ^:private ^Field lazy-cell (find-field LazySeq "s"))
(def ^:private ^Field lazy-lock "Nil before Clojure 1.12." (find-field LazySeq "lock"))

(defn- get-lazy-result [lazy]
  (or (.get lazy-result lazy) (.get lazy-cell lazy)))

(defn get-realized-result
  "Returns what the body of the LazySeq `lazy` returned, or ::pending if it is not realized yet."
  [lazy]
  (if (some? (.get lazy-body lazy))
    ::pending
    (or (get-lazy-result lazy)
        ;; Every field is nil both in an empty seq and while a thread unwraps nested lazy seqs.
        ;; That thread holds the lock: the object's monitor, before Clojure 1.12.
        (if (if lazy-lock (some? (.get lazy-lock lazy)) (JdkAccess/mayBeLocked lazy))
          ::pending
          (get-lazy-result lazy)))))

(defn pending?
  "Returns true if `x` is lazy and not realized. Unlike `realized?`, it does not wait for a thread
  that is realizing `x`."
  [x]
  (cond (instance? LazySeq x) (identical? ::pending (get-realized-result x))
        (instance? Delay x) (some? (.get delay-body x))
        :else (and (instance? IPending x) (not (realized? x)))))
