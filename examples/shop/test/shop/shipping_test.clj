(ns shop.shipping-test
  (:require [clojure.test :refer [deftest is]]
            [shop.shipping :as shipping]))

(deftest small-orders-pay-for-delivery
  (is (= 490 (shipping/fee 650))))

(deftest large-orders-ship-free
  (is (= 0 (shipping/fee 9000)))
  (is (= 0 (shipping/fee 5000))))
