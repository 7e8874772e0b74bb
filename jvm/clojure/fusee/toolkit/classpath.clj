(ns fusee.toolkit.classpath
  "Finds the files of a namespace on the classpath."
  (:require [clojure.java.io :as io]
            [fusee.toolkit.listing :as listing])
  (:import (clojure.lang RT)
           (java.io File)
           (java.net JarURLConnection URL)))

(defn to-resource-stem
  "Returns the path of a namespace's file, without the extension."
  ^String [ns-symbol]
  (-> (name ns-symbol) (.replace \- \_) (.replace \. \/)))

(defn find-url
  "Returns the URL of `path`, a :file value that is relative to the classpath or is on disk."
  ^URL [^String path]
  (or (io/resource path (RT/baseLoader))
      (let [file (File. path)]
        (when (.isFile file) (io/as-url file)))))

(defn find-source-path [ns-symbol]
  (some #(let [path (str (to-resource-stem ns-symbol) %)]
           (when (io/resource path (RT/baseLoader)) path))
        [".clj" ".cljc"]))

(defn compiled? [ns-symbol]
  (some? (io/resource (str (to-resource-stem ns-symbol) "__init.class") (RT/baseLoader))))

(defn find-canonical-path
  "Returns the canonical path of the file behind the :file value `path`, or nil if it is in a jar or missing."
  [path]
  (let [url (some-> path find-url)]
    (when (= "file" (some-> url .getProtocol))
      (.getCanonicalPath (io/as-file url)))))

(defn find-jar-entry
  "Returns {:jar :entry} if `url` is an entry of a jar file that is not nested in another."
  [^URL url]
  (when-some [[_ jar-url] (re-matches #"jar:(file:[^!]*)!/[^!]*" (str url))]
    (let [connection (.openConnection url)]
      (when (instance? JarURLConnection connection)
        {:jar (str (io/as-file (io/as-url jar-url))) :entry (.getEntryName ^JarURLConnection connection)}))))

(defn list-directories
  "Returns the canonical paths of the classpath's directories."
  []
  (into [] (comp (filter #(.isDirectory ^File %)) (map str)) (listing/list-roots)))
