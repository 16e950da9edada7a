SELECT *,
CASE
  WHEN "income" <= '32.5e0'::float8 OR "income" IS NULL OR "income" = 'NaN'::float8 THEN 1
  WHEN CAST("purpose" AS TEXT) COLLATE "C" = 'boat' THEN 1
  ELSE 0
END AS prediction
FROM loans;
