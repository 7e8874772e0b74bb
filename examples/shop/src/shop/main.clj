(ns shop.main
  "Opens the shop, with its back office and a simulated crowd."
  (:require [shop.stock :as stock]
            [shop.web :as web]))

(defonce url (atom nil))

(defn- start-thread ^Thread [thread-name work]
  (doto (Thread. ^Runnable work ^String thread-name) (.setDaemon true) .start))

(defn- browse []
  (web/handle {:path "/quote" :items [(rand-nth ["tea" "mug" "kettle"])] :visitor (rand-nth ["a" "b" "c"])}))

(defn open! [port]
  (reset! url (web/start port))
  (start-thread "back-office" #(while true (stock/restock!)))
  (dotimes [_ 20000] (browse))
  (start-thread "crowd" #(while true (Thread/sleep 1000) (browse)))
  (start-thread "customer" #(while true (slurp (str @url "/checkout?items=tea")) (Thread/sleep 1000)))
  (println "The shop is open at" @url))

(defn -main [& [port]]
  (open! (parse-long (or port "0"))))
