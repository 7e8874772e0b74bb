(ns fusee.impl.load-history
  "Records in the source index which text of each file the JVM loads, so that `reload!` can detect changes."
  (:require [clojure.java.io :as io]
            [fusee.impl.natives :as natives])
  (:import (clojure.lang RT)
           (java.io File)))

(def ^:private ^:dynamic *loading-path*
  "The canonical path of the file that this thread is loading."
  nil)

(defn record-file-load
  "Calls `load!`, which loads the file at `path`, and returns its value."
  [path load!]
  (let [file (File. (str path))]
    (if (.isFile file)
      (let [canonical-path (.getCanonicalPath file)]
        (natives/query-index :begin-load {:path canonical-path :parent *loading-path*})
        (let [result (binding [*loading-path* canonical-path] (load!))]
          (natives/query-index :finish-load canonical-path)
          result))
      (load!))))

(defn record-resource-load
  "Calls `load!`, which passes `path` to `clojure.core/load`, and returns its value."
  [^String path load!]
  (let [stem (subs (if (.startsWith path "/") path (str (#'clojure.core/root-directory (ns-name *ns*)) "/" path)) 1)
        url (some #(io/resource (str stem %) (RT/baseLoader)) [".clj" ".cljc"])]
    (if (and url (= "file" (.getProtocol ^java.net.URL url)))
      (record-file-load (io/as-file url) load!)
      (load!))))
