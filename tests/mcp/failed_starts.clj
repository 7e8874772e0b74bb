(defn list-descriptors []
  (set (for [link (.listFiles (java.io.File. "/proc/self/fd"))
             :let [target (try (str (java.nio.file.Files/readSymbolicLink (.toPath link)))
                               (catch java.io.IOException _ ""))]
             :when (re-find #"^(socket|anon_inode|pipe):" target)]
         target)))
(defn capture-host-state []
  [System/out System/err (.getRawRoot #'*out*) (.getRawRoot #'*err*)
   (set (.list (java.io.File. "fusee-home")))])
(defn send-command [command]
  (str (fusee.jvm.boot.Control/send (clojure.walk/stringify-keys {:version 1 :command command}))))
(send-command {:stop {:revert false}})
(let [before (capture-host-state), open (list-descriptors)]
  (doseq [options [{:port taken} {:port 70000} {:colour 1} {:capacity 0}
                   {:bind "0.0.0.0"} {:bind "::"} {:bind "203.0.113.7"} {:bind "nowhere"}
                   {:describe "two\nlines"} {:token-file "host_main.clj"}
                   {:allowed-origins ["*"]} {:allowed-hosts ["*"]}]]
    (println (send-command {:start (merge {:port 0 :capacity 3} options)}))
    (assert (= before (capture-host-state)) options)
    (assert (every? open (list-descriptors)) options)))
(println (send-command {:start {:port 0}}))
(println "finished")
(.read System/in)
(System/exit 0)
