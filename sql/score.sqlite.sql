SELECT *,
CASE
  WHEN `income` <= 32.5e0 OR `income` IS NULL THEN 1
  WHEN CAST(`purpose` AS TEXT) COLLATE BINARY = 'boat' THEN 1
  ELSE 0
END AS prediction
FROM loans;
