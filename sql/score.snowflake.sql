SELECT *,
CASE
  WHEN "income" <= '32.5e0'::DOUBLE OR "income" IS NULL OR "income" = 'NaN'::DOUBLE THEN 1
  WHEN COLLATE("purpose", 'utf8') = 'boat' THEN 1
  ELSE 0
END AS prediction
FROM loans;
