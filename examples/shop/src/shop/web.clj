(ns shop.web
  "The shop's HTTP interface."
  (:require [clojure.string :as str]
            [shop.cart :as cart]
            [shop.search :as search]
            [shop.shipping :as shipping]
            [shop.stock :as stock]
            [shop.visits :as visits]
            [shop.vouchers :as vouchers])
  (:import (com.sun.net.httpserver HttpExchange HttpHandler HttpServer)
           (java.net InetAddress InetSocketAddress)
           (java.util.concurrent Executors)))

(defmulti route
  "The body of the response to a request."
  :path)

(defmethod route "/quote" [{:keys [items voucher]}]
  (let [total (cart/total (cart/lines items))]
    {:total total :discount (vouchers/discount voucher total) :shipping (shipping/fee total)}))

(defmethod route "/checkout" [{:keys [items]}]
  {:reserved (boolean (stock/reserve! (cart/lines items)))})

(defmethod route "/search" [{:keys [text]}]
  {:code (search/find-closest (str text))})

(defmethod route :default [_]
  {:paths ["/quote" "/checkout" "/search"]})

(defn handle
  "Responds to a request: {:path :items :voucher :text :visitor}."
  [request]
  (visits/note! (assoc request :id (random-uuid)))
  (route request))

(defn- respond [^HttpExchange exchange]
  (let [uri (.getRequestURI exchange)
        get-parameter #(second (re-find (re-pattern (str % "=([^&]+)")) (str (.getQuery uri))))
        request {:path (.getPath uri)
                 :items (some-> (get-parameter "items") (str/split #","))
                 :voucher (get-parameter "voucher")
                 :text (get-parameter "text")
                 :visitor (.getHostString (.getRemoteAddress exchange))}
        [status body] (try
                        [200 (handle request)]
                        (catch Exception failure
                          (println "failed:" (:path request) (ex-message failure) (ex-data failure))
                          [500 {:error (ex-message failure)}]))]
    (.sendResponseHeaders exchange status 0)
    (spit (.getResponseBody exchange) (prn-str body))))

(defn start
  "Serves the shop on loopback, and returns its URL."
  [port]
  (let [server (HttpServer/create (InetSocketAddress. (InetAddress/getLoopbackAddress) (int port)) 0)]
    (.createContext server "/" (reify HttpHandler (handle [_ exchange] (respond exchange))))
    (.setExecutor server (Executors/newCachedThreadPool))
    (.start server)
    (str "http://localhost:" (.getPort (.getAddress server)))))
