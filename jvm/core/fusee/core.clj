(ns fusee.core
  "Opens and closes Fusee's MCP endpoint from the host's own code or REPL.
  Requiring this namespace starts nothing."
  (:require [clojure.walk :as walk])
  (:import (clojure.lang Reflector)
           (java.nio.file CopyOption Files Path)
           (java.nio.file.attribute FileAttribute PosixFilePermissions)))

(def ^:private control-version
  "`protocol::control::VERSION`."
  1)

(defn- find-control-class
  "Returns the class that the library defines in the bootstrap loader, or nil until it is loaded."
  ^Class []
  (try (Class/forName "fusee.jvm.boot.Control" false nil)
       (catch ClassNotFoundException _ nil)))

(defn- create-private-directory ^Path []
  (let [parent (or (System/getenv "FUSEE_HOME") (System/getProperty "java.io.tmpdir"))
        parent (.toAbsolutePath (Path/of ^String parent (make-array String 0)))]
    (when-not (.exists (.toFile parent))
      (Files/createDirectories
       parent
       (into-array FileAttribute [(PosixFilePermissions/asFileAttribute
                                   (PosixFilePermissions/fromString "rwx------"))])))
    (Files/createTempDirectory parent "fusee" (make-array FileAttribute 0))))

(defn- load-library!
  "Loads a copy that nothing else can reach: overwriting a loaded library crashes the JVM."
  []
  (let [platform (str (System/getProperty "os.name") "-" (System/getProperty "os.arch"))
        file-name (System/mapLibraryName "fusee")
        resource (str "fusee/native/" platform "/" file-name)
        source (or (.getResource (.getClassLoader (class find-control-class)) resource)
                   (throw (ex-info (str "This copy of Fusee has no library for " platform
                                        ". For a git dependency, run `clojure -X:deps prep`;"
                                        " for a jar, run scripts/jar on such a machine.")
                                   {:resource resource})))
        directory (create-private-directory)
        file (.resolve directory file-name)]
    (try
      (with-open [content (.openStream ^java.net.URL source)]
        (Files/copy content file ^"[Ljava.nio.file.CopyOption;" (make-array CopyOption 0)))
      (System/load (str file))
      (catch UnsatisfiedLinkError error
        (throw (ex-info (str "Fusee cannot load its library: " (ex-message error)
                             ". If that directory forbids running programs, set FUSEE_HOME to another.")
                        {:file (str file)}
                        error)))
      (finally
        (Files/deleteIfExists file)
        (Files/delete directory)))))

(defn- to-plain-data [value]
  (cond (keyword? value) (subs (str value) 1)
        (set? value) (vec value)
        (or (nil? value) (coll? value) (boolean? value) (number? value) (instance? java.util.Collection value)) value
        :else (str value)))

(defn- send-command
  "Sends a control message, and returns the open endpoint or nil."
  [command]
  ;; A lock that outlives a reload of this namespace, and that no host has a reason to take.
  (locking ::library
    (when-not (find-control-class)
      (load-library!)))
  (let [message (walk/postwalk to-plain-data {:version control-version :command command})
        {:strs [endpoint error]} (Reflector/invokeStaticMethod (find-control-class) "send" (object-array [message]))]
    (if error
      (throw (ex-info error {:command command}))
      (some->> endpoint (into {}) walk/keywordize-keys))))

(defn init!
  "Opens the endpoint and returns a map with its :url, or returns the one that is open.
  Whoever gets in can run any code in this JVM. A failed start throws and changes nothing.

  :port             7888; 0 picks a free one
  :bind             \"127.0.0.1\"; a private address, or \"tailnet\"
  :capacity         20 results kept for each session once they have been read
  :describe         one line about this system, given to the model
  :allowed-origins  browser origins to admit
  :allowed-hosts    further host names to admit
  :token-file       a file with the bearer token; it is created if it is missing"
  ([] (init! {}))
  ([options]
   (when-not (or (nil? options) (map? options))
     (throw (ex-info "init! takes a map of options, such as {:port 7888}" {:options options})))
   (send-command {:start (into {} (remove (comp nil? val)) options)})))

(defn stop!
  "Closes the endpoint, if one is open, and restores the output streams. Results and ids are kept."
  []
  (when (find-control-class)
    (send-command {:stop {:revert false}})))

(defn status
  "The open endpoint, as `init!` returns it, or nil."
  []
  (when (find-control-class)
    (send-command :status)))

(defn capacity!
  "Sets how many read results each session keeps, from the next eval on. Returns the `status`."
  [n]
  (when-not (pos-int? n)
    (throw (ex-info "capacity must be a positive integer" {:capacity n})))
  (send-command {:capacity (long n)}))
