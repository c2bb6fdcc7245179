-- The shop's everyday work, which the pool serves with room to spare.
\set id random(1, 1000)
\set pause random(200, 600)
SELECT amount, price(id) FROM stock WHERE id = :id /*controller='cart',action='show',team='storefront'*/;
\sleep :pause ms
