SELECT *,
CASE
  WHEN "income" <= 32.5e0 OR "income" IS NULL OR is_nan("income") THEN 1
  WHEN CAST("purpose" AS VARCHAR) = 'boat' THEN 1
  ELSE 0
END AS prediction
FROM loans;
