SELECT *,
CASE
  WHEN `income` <= 32.5e0 OR `income` IS NULL OR isnan(`income`) THEN 1
  WHEN CAST(CAST(`purpose` AS BINARY) AS STRING) = 'boat' THEN 1
  ELSE 0
END AS prediction
FROM loans;
