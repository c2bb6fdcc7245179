-- Slow statements in the pool that checkout uses.
SELECT revenue('europe') /*job='sales-dashboard',team='analytics'*/;
