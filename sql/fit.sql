CREATE TABLE loans AS
    SELECT CAST(income AS DOUBLE) AS income, purpose, defaulted FROM (VALUES
        (18, 'car', 1), (21, 'home', 1), (25, 'study', 1), (NULL, 'car', 1),
        (NULL, 'home', 1), (40, 'car', 0), (44, 'home', 0), (47, 'boat', 1),
        (52, 'study', 0), (58, 'car', 0), (63, 'home', 0), (71, 'boat', 1)
    ) AS given(income, purpose, defaulted);

SET preserve_insertion_order = false;

SET disabled_optimizers = 'join_order,build_side_probe_side,filter_pushdown,filter_pullup,join_filter_pushdown';

SET perfect_ht_threshold = 18;

WITH keyed AS (
    SELECT CAST(in0 AS BIGINT) AS y FROM (SELECT defaulted AS in0 FROM loans) AS scanned
)
    SELECT count(*) AS total, count(*) AS positive, count(y) AS kept FROM keyed;

WITH keyed AS (
    SELECT CAST(in0 AS BIGINT) AS y FROM (SELECT defaulted AS in0 FROM loans) AS scanned
),
kept AS MATERIALIZED (
    SELECT y FROM keyed
)
    SELECT *
    FROM (SELECT 0 AS feature, y, count(*) AS n
    FROM kept
    WHERE y IS NOT NULL
    GROUP BY y
    ORDER BY n DESC, y LIMIT 1001) AS commonest;

WITH keyed AS (
    SELECT in0 AS x1, CAST(in1 AS BIGINT) AS y
    FROM (SELECT purpose AS in0, defaulted AS in1 FROM loans) AS scanned
),
kept AS MATERIALIZED (
    SELECT x1 FROM keyed
)
    SELECT *
    FROM (SELECT 0 AS feature, x1, count(*) AS n
    FROM kept
    WHERE x1 IS NOT NULL
    GROUP BY x1
    ORDER BY n DESC, x1 LIMIT 255) AS commonest;

WITH keyed AS (
    SELECT
        nullif(CAST(in0 AS DOUBLE) + 0e0, CAST('nan' AS DOUBLE)) AS x0,
        CAST(in1 AS BIGINT) AS y
    FROM (SELECT income AS in0, defaulted AS in1 FROM loans) AS scanned
),
kept AS MATERIALIZED (
    SELECT x0 FROM keyed
)
    SELECT 0 AS feature, min(x0) AS low, max(x0) AS high, count(*) AS weight0
    FROM kept
    GROUP BY x0 * 4398046511105e0 - (x0 * 4398046511105e0 - x0);

CREATE TEMPORARY TABLE sqltree_fit_staged1 AS
WITH keyed AS (
    SELECT
        nullif(CAST(in0 AS DOUBLE) + 0e0, CAST('nan' AS DOUBLE)) AS x0,
        in1 AS x1,
        CAST(in2 AS BIGINT) AS y
    FROM (SELECT income AS in0, purpose AS in1, defaulted AS in2 FROM loans) AS scanned
),
codes1 AS (
    SELECT CAST(value AS VARCHAR) AS value, CAST(code AS UTINYINT) AS code
    FROM (VALUES ('boat', 1), ('car', 2), ('home', 3), ('study', 4)) AS given(value, code)
),
arrays AS (
    SELECT CAST(array0 AS UTINYINT[]) AS array0
    FROM (VALUES ([0, 1, 0, 0, 0, 2, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0, 5, 0, 0, 0, 6, 0, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 10])) AS given(array0)
),
prepared AS (
    SELECT * FROM keyed CROSS JOIN arrays
)
    SELECT
        CAST(array0[CAST(floor(coalesce(x0 * 4398046511105e0 - (x0 * 4398046511105e0 - x0) - 18e0, (-1.2421875e0)) * 1.2075471698113207e0 + 1.9999999999999998e0) + 1e0 AS BIGINT)] AS UTINYINT) AS c0,
        CAST(coalesce(codes1.code, CASE WHEN x1 IS NOT NULL THEN 5 ELSE 0 END) AS UTINYINT) AS c1,
        CAST(CASE WHEN y < 1 THEN 0 ELSE 1 END AS UTINYINT) AS outcome
    FROM prepared
    LEFT JOIN codes1 ON codes1.value = x1;

WITH routed AS MATERIALIZED (
    SELECT 0 AS slot, c0, c1 FROM sqltree_fit_staged1
),
cells AS (
    SELECT 0 AS slot, 0 AS feature, c0 AS code, count(*) AS n FROM routed GROUP BY c0
    UNION ALL
    SELECT 0 AS slot, 1 AS feature, c1 AS code, count(*) AS n FROM routed GROUP BY c1
)
    SELECT feature, code, n FROM cells;

SELECT 0 AS node, count(*) AS n, CAST(sum(outcome) AS BIGINT) AS class1
    FROM sqltree_fit_staged1;

WITH step0 AS (
    SELECT CAST(0 AS UTINYINT) AS slot, c0, c1, outcome FROM sqltree_fit_staged1
),
arrived AS (
    SELECT slot, c0, c1, outcome FROM step0 WHERE slot < 1
),
routed AS MATERIALIZED (
    SELECT
        CAST(slot % 1 AS UTINYINT) AS slot,
        c0,
        c1,
        CAST(outcome AS BIGINT) * 16 + 1 AS packed
    FROM arrived
),
cells AS (
    SELECT 0 AS slot, 0 AS feature, c0 AS code, CAST(sum(packed) AS BIGINT) AS packed
    FROM routed
    GROUP BY c0
    UNION ALL
    SELECT 0 AS slot, 1 AS feature, c1 AS code, CAST(sum(packed) AS BIGINT) AS packed
    FROM routed
    GROUP BY c1
),
slots AS (
    SELECT CAST(slot AS UTINYINT) AS slot, CAST(node AS INTEGER) AS node
    FROM (VALUES (0, 0)) AS given(slot, node)
),
counted AS (
    SELECT node, feature, code, packed & 15 AS n, packed >> 4 AS class1
    FROM cells JOIN slots USING (slot)
),
searched AS MATERIALIZED (
    SELECT * FROM counted
),
totals AS (
    SELECT
        node,
        feature,
        CAST(sum(n) AS BIGINT) AS all_n,
        CAST(sum(class1) AS BIGINT) AS all_class1,
        CAST(sum(CASE WHEN code = 0 THEN n ELSE 0 END) AS BIGINT) AS missing_n,
        CAST(sum(CASE WHEN code = 0 THEN class1 ELSE 0 END) AS BIGINT) AS missing_class1
    FROM searched
    GROUP BY node, feature
),
pools AS (
    SELECT
        CAST(feature AS INTEGER) AS feature,
        CAST(pool AS INTEGER) AS pool,
        CAST(min_rows AS BIGINT) AS min_rows
    FROM (VALUES (1, 5, 1)) AS given(feature, pool, min_rows)
),
pooled AS (
    SELECT
        node,
        feature,
        CASE WHEN n < min_rows THEN pool ELSE code END AS code,
        CAST(sum(n) AS BIGINT) AS n,
        CAST(sum(class1) AS BIGINT) AS class1
    FROM searched JOIN pools USING (feature)
    WHERE searched.code > 0
    GROUP BY 1, 2, 3
),
orderings AS (
    SELECT CAST(ordering AS INTEGER) AS ordering FROM (VALUES (0)) AS given(ordering)
),
ranked AS MATERIALIZED (
    SELECT
        node,
        feature,
        ordering,
        row_number() OVER (PARTITION BY node, feature, ordering ORDER BY CAST(class1 AS DOUBLE) / CAST(n AS DOUBLE), code) AS position,
        code,
        n,
        class1
    FROM pooled CROSS JOIN orderings
),
ends AS (
    SELECT
        node,
        feature,
        0 AS ordering,
        NULL AS position,
        missing_n - all_n AS n,
        missing_class1 - all_class1 AS class1
    FROM totals
    WHERE feature NOT IN (1)
    UNION ALL
    SELECT
        node,
        feature,
        ordering,
        NULL,
        CAST(sum(-n) AS BIGINT) AS n,
        CAST(sum(-class1) AS BIGINT) AS class1
    FROM ranked
    GROUP BY node, feature, ordering
),
ordered_bins AS (
    SELECT node, feature, 0 AS ordering, code AS position, n, class1
    FROM searched
    WHERE code > 0 AND feature NOT IN (1)
    UNION ALL
    SELECT node, feature, ordering, position, n, class1 FROM ranked
    UNION ALL
    SELECT * FROM ends
    ORDER BY feature, node, ordering, position NULLS LAST
),
cumulative AS (
    (SELECT
        node,
        feature,
        ordering,
        position,
        lead(position) OVER () AS next_position,
        CAST(sum(n) OVER (ROWS UNBOUNDED PRECEDING) AS BIGINT) AS n,
        CAST(sum(class1) OVER (ROWS UNBOUNDED PRECEDING) AS BIGINT) AS class1
    FROM ordered_bins)
),
placements AS (
    SELECT
        node,
        feature,
        missing_left,
        missing_n > 0 AS saw_missing,
        all_n,
        all_class1,
        CASE WHEN missing_left THEN missing_n ELSE 0 END AS moved_n,
        CASE WHEN missing_left THEN missing_class1 ELSE 0 END AS moved_class1
    FROM totals CROSS JOIN (VALUES (FALSE), (TRUE)) AS sides(missing_left)
    WHERE missing_n > 0 OR NOT missing_left
),
cuts AS (
    SELECT
        node,
        feature,
        ordering,
        position,
        missing_left,
        next_position,
        saw_missing,
        n + moved_n AS left_n,
        class1 + moved_class1 AS left_class1,
        all_n - n - moved_n AS right_n,
        all_class1 - class1 - moved_class1 AS right_class1
    FROM cumulative JOIN placements USING (node, feature)
    WHERE position IS NOT NULL
),
allowed AS (
    SELECT
        node,
        feature,
        ordering,
        position,
        missing_left,
        next_position,
        saw_missing,
        left_n,
        left_class1,
        CAST(left_n AS DOUBLE) AS left_mass,
        CAST(left_n - left_class1 AS DOUBLE) AS left_part0,
        CAST(left_class1 AS DOUBLE) AS left_part1,
        CAST(right_n AS DOUBLE) AS right_mass,
        CAST(right_n - right_class1 AS DOUBLE) AS right_part0,
        CAST(right_class1 AS DOUBLE) AS right_part1,
        0e0 AS penalty
    FROM cuts
    WHERE left_n >= 1 AND right_n >= 1
),
scored AS MATERIALIZED (
    SELECT
        node,
        feature,
        ordering,
        position,
        missing_left,
        next_position,
        saw_missing,
        left_n,
        left_class1,
        penalty,
        -((CASE WHEN left_part0 > 0e0 THEN left_part0 * ln(left_part0 / left_mass) ELSE 0e0 END + CASE WHEN left_part1 > 0e0 THEN left_part1 * ln(left_part1 / left_mass) ELSE 0e0 END) * (-1.4426950408889634e0) + (CASE WHEN right_part0 > 0e0 THEN right_part0 * ln(right_part0 / right_mass) ELSE 0e0 END + CASE WHEN right_part1 > 0e0 THEN right_part1 * ln(right_part1 / right_mass) ELSE 0e0 END) * (-1.4426950408889634e0)) / (left_mass + right_mass) AS score,
        1e-12 AS tolerance
    FROM allowed
),
best AS (
    SELECT node, max(score - tolerance) AS cutoff FROM scored GROUP BY node
),
contenders AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY node, left_n, left_class1 ORDER BY feature, ordering, position, missing_left) AS tie_rank
    FROM scored JOIN best USING (node)
    WHERE score + tolerance >= cutoff
),
finalists AS MATERIALIZED (
    SELECT * FROM contenders WHERE tie_rank = 1
),
rankings AS (
    SELECT node, feature, ordering, array_agg(position * 1048576 + code) AS ranking
    FROM ranked SEMI JOIN finalists USING (node, feature, ordering)
    GROUP BY node, feature, ordering
)
    SELECT
        node,
        feature,
        ordering,
        position,
        missing_left,
        next_position,
        saw_missing,
        penalty,
        left_n,
        left_class1,
        ranking
    FROM finalists LEFT JOIN rankings USING (node, feature, ordering);

WITH step0 AS (
    SELECT
        CASE WHEN c0 <= 3 THEN CAST(1 AS UTINYINT) ELSE CAST(0 AS UTINYINT) END AS slot,
        c0,
        c1,
        outcome
    FROM sqltree_fit_staged1
),
arrived AS (
    SELECT slot, c0, c1, outcome FROM step0 WHERE slot < 1
),
routed AS MATERIALIZED (
    SELECT
        CAST(slot % 1 AS UTINYINT) AS slot,
        c0,
        c1,
        CAST(outcome AS BIGINT) * 16 + 1 AS packed
    FROM arrived
),
cells AS (
    SELECT 0 AS slot, 0 AS feature, c0 AS code, CAST(sum(packed) AS BIGINT) AS packed
    FROM routed
    GROUP BY c0
    UNION ALL
    SELECT 0 AS slot, 1 AS feature, c1 AS code, CAST(sum(packed) AS BIGINT) AS packed
    FROM routed
    GROUP BY c1
),
slots AS (
    SELECT CAST(slot AS UTINYINT) AS slot, CAST(node AS INTEGER) AS node
    FROM (VALUES (0, 2)) AS given(slot, node)
),
counted AS (
    SELECT node, feature, code, packed & 15 AS n, packed >> 4 AS class1
    FROM cells JOIN slots USING (slot)
),
searched AS MATERIALIZED (
    SELECT * FROM counted
),
totals AS (
    SELECT
        node,
        feature,
        CAST(sum(n) AS BIGINT) AS all_n,
        CAST(sum(class1) AS BIGINT) AS all_class1,
        CAST(sum(CASE WHEN code = 0 THEN n ELSE 0 END) AS BIGINT) AS missing_n,
        CAST(sum(CASE WHEN code = 0 THEN class1 ELSE 0 END) AS BIGINT) AS missing_class1
    FROM searched
    GROUP BY node, feature
),
pools AS (
    SELECT
        CAST(feature AS INTEGER) AS feature,
        CAST(pool AS INTEGER) AS pool,
        CAST(min_rows AS BIGINT) AS min_rows
    FROM (VALUES (1, 5, 1)) AS given(feature, pool, min_rows)
),
pooled AS (
    SELECT
        node,
        feature,
        CASE WHEN n < min_rows THEN pool ELSE code END AS code,
        CAST(sum(n) AS BIGINT) AS n,
        CAST(sum(class1) AS BIGINT) AS class1
    FROM searched JOIN pools USING (feature)
    WHERE searched.code > 0
    GROUP BY 1, 2, 3
),
orderings AS (
    SELECT CAST(ordering AS INTEGER) AS ordering FROM (VALUES (0)) AS given(ordering)
),
ranked AS MATERIALIZED (
    SELECT
        node,
        feature,
        ordering,
        row_number() OVER (PARTITION BY node, feature, ordering ORDER BY CAST(class1 AS DOUBLE) / CAST(n AS DOUBLE), code) AS position,
        code,
        n,
        class1
    FROM pooled CROSS JOIN orderings
),
ends AS (
    SELECT
        node,
        feature,
        0 AS ordering,
        NULL AS position,
        missing_n - all_n AS n,
        missing_class1 - all_class1 AS class1
    FROM totals
    WHERE feature NOT IN (1)
    UNION ALL
    SELECT
        node,
        feature,
        ordering,
        NULL,
        CAST(sum(-n) AS BIGINT) AS n,
        CAST(sum(-class1) AS BIGINT) AS class1
    FROM ranked
    GROUP BY node, feature, ordering
),
ordered_bins AS (
    SELECT node, feature, 0 AS ordering, code AS position, n, class1
    FROM searched
    WHERE code > 0 AND feature NOT IN (1)
    UNION ALL
    SELECT node, feature, ordering, position, n, class1 FROM ranked
    UNION ALL
    SELECT * FROM ends
    ORDER BY feature, node, ordering, position NULLS LAST
),
cumulative AS (
    (SELECT
        node,
        feature,
        ordering,
        position,
        lead(position) OVER () AS next_position,
        CAST(sum(n) OVER (ROWS UNBOUNDED PRECEDING) AS BIGINT) AS n,
        CAST(sum(class1) OVER (ROWS UNBOUNDED PRECEDING) AS BIGINT) AS class1
    FROM ordered_bins)
),
placements AS (
    SELECT
        node,
        feature,
        missing_left,
        missing_n > 0 AS saw_missing,
        all_n,
        all_class1,
        CASE WHEN missing_left THEN missing_n ELSE 0 END AS moved_n,
        CASE WHEN missing_left THEN missing_class1 ELSE 0 END AS moved_class1
    FROM totals CROSS JOIN (VALUES (FALSE), (TRUE)) AS sides(missing_left)
    WHERE missing_n > 0 OR NOT missing_left
),
cuts AS (
    SELECT
        node,
        feature,
        ordering,
        position,
        missing_left,
        next_position,
        saw_missing,
        n + moved_n AS left_n,
        class1 + moved_class1 AS left_class1,
        all_n - n - moved_n AS right_n,
        all_class1 - class1 - moved_class1 AS right_class1
    FROM cumulative JOIN placements USING (node, feature)
    WHERE position IS NOT NULL
),
allowed AS (
    SELECT
        node,
        feature,
        ordering,
        position,
        missing_left,
        next_position,
        saw_missing,
        left_n,
        left_class1,
        CAST(left_n AS DOUBLE) AS left_mass,
        CAST(left_n - left_class1 AS DOUBLE) AS left_part0,
        CAST(left_class1 AS DOUBLE) AS left_part1,
        CAST(right_n AS DOUBLE) AS right_mass,
        CAST(right_n - right_class1 AS DOUBLE) AS right_part0,
        CAST(right_class1 AS DOUBLE) AS right_part1,
        0e0 AS penalty
    FROM cuts
    WHERE left_n >= 1 AND right_n >= 1
),
scored AS MATERIALIZED (
    SELECT
        node,
        feature,
        ordering,
        position,
        missing_left,
        next_position,
        saw_missing,
        left_n,
        left_class1,
        penalty,
        -((CASE WHEN left_part0 > 0e0 THEN left_part0 * ln(left_part0 / left_mass) ELSE 0e0 END + CASE WHEN left_part1 > 0e0 THEN left_part1 * ln(left_part1 / left_mass) ELSE 0e0 END) * (-1.4426950408889634e0) + (CASE WHEN right_part0 > 0e0 THEN right_part0 * ln(right_part0 / right_mass) ELSE 0e0 END + CASE WHEN right_part1 > 0e0 THEN right_part1 * ln(right_part1 / right_mass) ELSE 0e0 END) * (-1.4426950408889634e0)) / (left_mass + right_mass) AS score,
        1e-12 AS tolerance
    FROM allowed
),
best AS (
    SELECT node, max(score - tolerance) AS cutoff FROM scored GROUP BY node
),
contenders AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY node, left_n, left_class1 ORDER BY feature, ordering, position, missing_left) AS tie_rank
    FROM scored JOIN best USING (node)
    WHERE score + tolerance >= cutoff
),
finalists AS MATERIALIZED (
    SELECT * FROM contenders WHERE tie_rank = 1
),
rankings AS (
    SELECT node, feature, ordering, array_agg(position * 1048576 + code) AS ranking
    FROM ranked SEMI JOIN finalists USING (node, feature, ordering)
    GROUP BY node, feature, ordering
)
    SELECT
        node,
        feature,
        ordering,
        position,
        missing_left,
        next_position,
        saw_missing,
        penalty,
        left_n,
        left_class1,
        ranking
    FROM finalists LEFT JOIN rankings USING (node, feature, ordering);

DROP TABLE IF EXISTS sqltree_fit_staged1;
