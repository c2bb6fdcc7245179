-- Short work, but more of it than the pool can serve at once.
\set id random(1, 1000)
SELECT amount, price(id) FROM stock WHERE id = :id /*controller='sale',action='show',team='storefront'*/;
