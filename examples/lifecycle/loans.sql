-- Made-up loans: those so far, and next month's, in which incomes have fallen and a purpose is new.
CREATE TEMP MACRO chance(id, salt) AS md5_number_lower(id || salt) % 10000 / 10000;

CREATE TEMP MACRO made_up(first_id, n, top_income, purposes) AS TABLE
SELECT
  range AS id,
  round(15000 + top_income * chance(id, 'income')) AS income,
  round(60 * chance(id, 'debt'), 1) AS debt,
  purposes[1 + floor(len(purposes) * chance(id, 'purpose'))::INTEGER] AS purpose,
  chance(id, 'defaulted')
    < 1 / (1 + exp(1 + income / 25000 - debt / 20 - (purpose = 'holiday')::INTEGER)) AS defaulted
FROM range(first_id, first_id + n);

CREATE OR REPLACE TABLE loans AS FROM made_up(0, 20000, 90000, ['car', 'house', 'holiday']);
CREATE OR REPLACE TABLE next_month AS
FROM made_up(20000, 2000, 40000, ['car', 'house', 'holiday', 'crypto']);
