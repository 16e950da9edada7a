-- Made-up loans. The outcome of the last thousand is not known yet.
WITH drawn AS (
  SELECT
    range AS id,
    15000 + (md5_number_lower(id || 'income') % 90000)::INTEGER AS income,
    (md5_number_lower(id || 'debt') % 60)::INTEGER AS debt,
    md5_number_lower(id || 'luck') % 1000 / 1000 AS luck
  FROM range(10000)
)
SELECT
  id, income, debt,
  CASE WHEN id < 9000 THEN luck < 1 / (1 + exp(1 + income / 25000 - debt / 20)) END AS defaulted
FROM drawn
