\set password `echo "$DEMO_PASSWORD"`
CREATE ROLE app LOGIN PASSWORD :'password';
CREATE ROLE monitor LOGIN PASSWORD :'password' IN ROLE pg_monitor;
CREATE DATABASE shop OWNER app;
CREATE DATABASE blog OWNER app;
\connect shop
SET ROLE app;
CREATE TABLE stock (id int PRIMARY KEY, amount int);
INSERT INTO stock SELECT id, 100 FROM generate_series(1, 1000) AS id;
CREATE TABLE orders AS SELECT id, 'new' AS state FROM generate_series(1, 1000) AS id;
-- Stand-ins for work, so that the demo costs little CPU.
CREATE FUNCTION price(item int) RETURNS int LANGUAGE sql AS 'SELECT item FROM pg_sleep(0.015)';
CREATE FUNCTION revenue(region text) RETURNS int LANGUAGE sql AS 'SELECT 1 FROM pg_sleep(2)';
