SELECT *,
CASE
  WHEN `income` <= 32.5e0 OR `income` IS NULL THEN 1
  WHEN CAST(CONVERT(`purpose` USING utf8mb4) AS BINARY) = _utf8mb4'boat' THEN 1
  ELSE 0
END AS prediction
FROM loans;
