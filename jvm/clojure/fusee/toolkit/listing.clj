(ns fusee.toolkit.listing
  "Lists the files on the classpath that may be namespaces. A jar is read once, and a directory again
  only after it has changed."
  (:require [clojure.java.io :as io]
            [clojure.string :as str]
            [fusee.impl.output :as output])
  (:import (clojure.lang RT)
           (java.io File IOException)
           (java.net JarURLConnection URL URLClassLoader)
           (java.util HashMap HashSet Map)
           (java.util.zip ZipEntry ZipFile)))

(defn- url->root [^URL url]
  (case (.getProtocol url)
    "file" (io/as-file url)
    "jar" (let [connection (.openConnection url)]
            (when (instance? JarURLConnection connection)
              (recur (.getJarFileURL ^JarURLConnection connection))))
    nil))

(defn list-roots
  "Returns the directories and jars of the classpath, as canonical Files."
  []
  (let [loader (RT/baseLoader)
        urls (concat (->> (iterate #(.getParent ^ClassLoader %) loader)
                          (take-while some?)
                          (filter #(instance? URLClassLoader %))
                          (mapcat #(.getURLs ^URLClassLoader %)))
                     ;; This also finds the jars that only a manifest's Class-Path names.
                     (filter #(= "jar" (.getProtocol ^URL %))
                             (enumeration-seq (.getResources loader "META-INF/MANIFEST.MF"))))]
    (->> (str/split (System/getProperty "java.class.path" "") (re-pattern File/pathSeparator))
         (remove str/blank?)
         (map io/file)
         (concat (keep url->root urls))
         distinct
         (map #(.getCanonicalFile ^File %))
         distinct)))

(defn- path->ns-symbol [^String path end]
  (symbol (-> (subs path 0 end) (.replace \_ \-) (.replace \/ \.))))

(defn- path->candidate
  "Only a compiled file that has an ns form comes with a `loading` class, so that proves a namespace."
  [^String path]
  (cond
    (.startsWith path "META-INF/") nil
    (or (.endsWith path ".clj") (.endsWith path ".cljc")) {:ns (path->ns-symbol path (.lastIndexOf path ".")) :path path}
    (.contains path "$loading__") {:ns (path->ns-symbol path (.indexOf path "$")) :proven true}))

(defn- read-jar [^File jar]
  (try (with-open [zip (ZipFile. jar)]
         (into [] (keep #(path->candidate (.getName ^ZipEntry %))) (enumeration-seq (.entries zip))))
       ;; The class loader also ignores a classpath entry that is missing or not a jar.
       (catch IOException _ [])))

(def ^:private max-file-count
  "A classpath that includes \".\" can include anything."
  200000)

(def ^:private timestamp-resolution-ms
  "A directory that changed more recently than this can change again without a new timestamp."
  2000)

(defn- read-directory
  "Returns {:modified :file-count :candidates :subdirectories} for `directory`, at `prefix` below its root."
  [^File directory prefix modified]
  (let [stable? (< (long timestamp-resolution-ms) (- (System/currentTimeMillis) (long modified)))
        file-names (.list directory)]
    {:modified (when stable? modified)
     :file-count (count file-names)
     :candidates (into [] (keep #(some-> (path->candidate (str prefix %)) (assoc :project true))) file-names)
     ;; No segment of a namespace's name has a dot.
     :subdirectories (filterv #(and (not (.contains ^String % ".")) (not= "node_modules" %)
                                    (.isDirectory (File. directory ^String %)))
                              file-names)}))

(defn- list-directory-tree
  "Returns the candidates below `root`. Reuses the listings in `previous`, and puts those used in `current`."
  [root ^Map previous ^Map current]
  (loop [pending (list [root "" #{}]), candidates (transient []), file-count 0]
    (cond
      (empty? pending) (persistent! candidates)
      (< (long max-file-count) file-count) (do (output/print-remark "stopped listing " root " after " file-count " files")
                                               (persistent! candidates))
      :else
      (let [[^File directory prefix ancestors] (peek pending)
            cache-key [root prefix]
            modified (.lastModified directory)
            cached (.get previous cache-key)
            listing (if (= modified (:modified cached))
                      cached
                      (assoc (read-directory directory prefix modified) :real-path (.getCanonicalPath directory)))]
        (.put current cache-key listing)
        ;; A symbolic link can lead back to an ancestor.
        (if (contains? ancestors (:real-path listing))
          (recur (pop pending) candidates file-count)
          (let [ancestors (conj ancestors (:real-path listing))]
            (recur (into (pop pending)
                         (map (fn [^String child] [(File. directory child) (str prefix child "/") ancestors]))
                         (:subdirectories listing))
                   (reduce conj! candidates (:candidates listing))
                   (+ file-count (long (:file-count listing))))))))))

(defonce ^:private listings
  ;; From a jar to its candidates, and from [root prefix] to a directory's listing. Not modified once published.
  (atom {}))

(defn list-candidates
  "Returns the files that may be namespaces. Each has :ns, the name that its path implies; :path for
  source or :proven for compiled code; and :project if it is not in a jar."
  []
  (let [^Map previous @listings
        current (HashMap.)
        {directories true jars false} (group-by #(.isDirectory ^File %) (list-roots))
        list-jar (fn [jar]
                   (let [candidates (or (.get previous jar) (read-jar jar))]
                     (.put current jar candidates)
                     candidates))
        candidates (-> []
                       (into (mapcat #(list-directory-tree % previous current)) directories)
                       (into (mapcat list-jar) jars))]
    (reset! listings current)
    candidates))

(defn project-predicate
  "Returns a predicate of a namespace's name: is its first segment a file or directory at the top of a
  classpath directory? That ranks thousands of names with no lookup for each."
  []
  (let [first-segments (HashSet.)]
    (doseq [^File root (list-roots)
            ^String file-name (.list root)]
      (.add first-segments (.replace (str/replace file-name #"\.cljc?$" "") \_ \-)))
    (fn [ns-symbol]
      (let [text (name ns-symbol)
            dot-index (.indexOf text ".")]
        (.contains first-segments (if (neg? dot-index) text (subs text 0 dot-index)))))))
