(ns fusee.impl.printer.objects
  "Prints the values that produce their own text, through a print method or `toString`."
  (:require [fusee.impl.printer.content :as content]
            [fusee.impl.printer.secrets :as secrets])
  (:import (clojure.lang BigInt Ratio)
           (fusee.jvm.printing BoundedWriter BoundedWriter$CapacityError ObjectText TextNode)))

(defn get-object-prefix
  "Returns the start of Clojure's #object[…] notation for `x`."
  ^String [x]
  (str "#object[" (.getTypeName (class x)) " 0x" (Integer/toHexString (System/identityHashCode x)) " "))

(defn create-opaque-node
  "Returns a node that shows only the class and the identity of `x`."
  [x]
  (.withTag (TextNode/ofToken (str (get-object-prefix x) "…]")) :opaque))

(defn- tag-if-masked [^TextNode node original masked]
  (if (= original masked) node (.withTag node :secret)))

(defn create-print-method-node
  "Returns a node with the output of the print method of `x`. In inspection, nested collections are
  left out if one may be lazy, and secrets are masked."
  [x {:keys [budget max-length max-depth depth inspection?]}]
  (let [{:keys [large? lazy?] found-secrets :secrets} (when inspection? (content/scan-content x))
        writer (BoundedWriter. (int budget))]
    (try (binding [*print-length* max-length
                   *print-level* (if (or large? lazy?) 0 (- (long max-depth) (long depth)))
                   *print-readably* true]
           (print-method x writer))
         ;; The writer is full, and keeps the text that fitted.
         (catch BoundedWriter$CapacityError _ nil))
    (let [text (.finish writer)
          ;; A full writer may end inside a secret, which then would not match.
          unmatched-length (if (.isFull writer) (* 2 (long (reduce max 0 (map count found-secrets)))) 0)
          masked (secrets/mask-text (subs text 0 (max 0 (- (count text) unmatched-length))) found-secrets)]
      (tag-if-masked (TextNode/ofOutput masked writer) text masked))))

(defn- create-text-node [x ^CharSequence text budget]
  (let [length (.length text)]
    (TextNode/ofWrappedString (get-object-prefix x) (str (.subSequence text 0 (min length (long budget)))) length "]")))

(defn create-to-string-node
  "Returns a node with the `toString` of `x`, or an opaque one if that could be unbounded or realize a seq."
  [x {:keys [budget inspection?]}]
  (if (and (instance? CharSequence x) (nil? (.getClassLoader (class x))))
    (create-text-node x x budget)
    (let [{:keys [large? lazy?] found-secrets :secrets} (when-not (ObjectText/isIndependentOfContent (class x))
                                                          (content/scan-content x))]
      (if (or large? lazy?)
        (create-opaque-node x)
        (let [text (str (.toString ^Object x))
              masked (cond-> text inspection? (secrets/mask-text found-secrets))]
          (tag-if-masked (create-text-node x masked budget) text masked))))))

(def ^:private max-number-bits
  "Converting a number to decimal cannot be aborted, and takes superlinear time."
  (bit-shift-left 1 20))

(defn huge-number?
  "Returns true if `x` is a number with too many digits to convert to text."
  [x]
  (cond (instance? BigInteger x) (< (long max-number-bits) (.bitLength ^BigInteger x))
        (instance? BigInt x) (recur (.-bipart ^BigInt x))
        (instance? BigDecimal x) (recur (.unscaledValue ^BigDecimal x))
        (instance? Ratio x) (or (huge-number? (numerator x)) (huge-number? (denominator x)))
        :else false))
