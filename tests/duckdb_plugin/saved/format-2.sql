-- What sqltree_fit left in a database, in the release of model format 2.
CREATE TABLE loans AS SELECT range % 10 AS debt, range % 3 AS job, (debt + job > 6)::INTEGER AS y FROM range(60);
CREATE TABLE sqltree_models("name" VARCHAR, task VARCHAR, "source" VARCHAR, "target" VARCHAR, training_rows BIGINT, fitted_at TIMESTAMP WITH TIME ZONE, model VARCHAR);
COMMENT ON TABLE sqltree_models IS 'Models made by sqltree_fit';
INSERT INTO sqltree_models VALUES ('risk', 'classification', '"memory"."main"."loans"', 'y', '60', '2027-01-01 06:55:13.912553+00', '{
  "format": "sqltree",
  "version": 1,
  "estimator": "DecisionTreeClassifier",
  "parameters": {"category_smoothing": 10.0, "ccp_alpha": 0.0, "class_weight": null, "criterion": "entropy", "max_bins": "auto", "max_depth": 2, "max_leaf_nodes": null, "min_impurity_decrease": 0.0, "min_samples_category": 10, "min_samples_leaf": 1, "min_samples_split": 2, "min_weight_fraction_leaf": 0.0, "pair_features": null},
  "target": {"name": "y", "kind": "integer", "classes": [0, 1]},
  "features": [
    {"name": "debt", "kind": "integer", "categorical": false},
    {"name": "job", "kind": "integer", "categorical": false}
  ],
  "trees": [
    {"nodes": [
      {"id": 0, "rows": 60, "weight": 60.0, "value": [36.0, 24.0], "impurity": 0.9709505944546685, "gain": 0.6196977968430198, "split": {"feature": 0, "type": "threshold", "threshold": 5, "missing_left": true, "saw_missing": false}, "left": 1, "right": 4},
      {"id": 1, "rows": 36, "weight": 36.0, "value": [34.0, 2.0], "impurity": 0.3095434291503252, "gain": 0.1564941234745769, "split": {"feature": 0, "type": "threshold", "threshold": 4, "missing_left": true, "saw_missing": false}, "left": 2, "right": 3},
      {"id": 2, "rows": 30, "weight": 30.0, "value": [30.0, 0.0], "impurity": 0.0},
      {"id": 3, "rows": 6, "weight": 6.0, "value": [4.0, 2.0], "impurity": 0.9182958340544897},
      {"id": 4, "rows": 24, "weight": 24.0, "value": [2.0, 22.0], "impurity": 0.41381685030363374, "gain": 0.18424289179001133, "split": {"feature": 0, "type": "threshold", "threshold": 6, "missing_left": false, "saw_missing": false}, "left": 5, "right": 6},
      {"id": 5, "rows": 6, "weight": 6.0, "value": [2.0, 4.0], "impurity": 0.9182958340544897},
      {"id": 6, "rows": 18, "weight": 18.0, "value": [0.0, 18.0], "impurity": 0.0}
    ]}
  ]
}
');
CREATE MACRO risk(input_row) AS CASE  WHEN (((struct_extract(input_row, 'debt') <= 5) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (0) ELSE 1 END,
(input_row, threshold) AS CASE  WHEN ((CAST(((threshold > 0) AND (threshold < 1)) AS BOOLEAN) IS DISTINCT FROM true)) THEN ("error"('threshold must be a probability between 0 and 1')) WHEN ((CASE  WHEN (((struct_extract(input_row, 'debt') <= 5) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (CASE  WHEN (((struct_extract(input_row, 'debt') <= 4) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (0e0) ELSE 0.3333333333333333e0 END) WHEN ((struct_extract(input_row, 'debt') <= 6)) THEN (0.6666666666666666e0) ELSE 1e0 END > CAST(threshold AS DOUBLE))) THEN (1) ELSE 0 END;
COMMENT ON MACRO risk IS 'sqltree model risk, made by sqltree_fit';
CREATE MACRO risk_leaf(input_row) AS CASE  WHEN (((struct_extract(input_row, 'debt') <= 5) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (CASE  WHEN (((struct_extract(input_row, 'debt') <= 4) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (2) ELSE 3 END) WHEN ((struct_extract(input_row, 'debt') <= 6)) THEN (5) ELSE 6 END;
COMMENT ON MACRO risk_leaf IS 'sqltree model risk, made by sqltree_fit';
CREATE MACRO risk_probability(input_row, label) AS CASE  WHEN (("label" = 0)) THEN (CASE  WHEN (((struct_extract(input_row, 'debt') <= 5) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (CASE  WHEN (((struct_extract(input_row, 'debt') <= 4) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (1e0) ELSE 0.6666666666666666e0 END) WHEN ((struct_extract(input_row, 'debt') <= 6)) THEN (0.3333333333333333e0) ELSE 0e0 END) WHEN (("label" = 1)) THEN (CASE  WHEN (((struct_extract(input_row, 'debt') <= 5) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (CASE  WHEN (((struct_extract(input_row, 'debt') <= 4) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (0e0) ELSE 0.3333333333333333e0 END) WHEN ((struct_extract(input_row, 'debt') <= 6)) THEN (0.6666666666666666e0) ELSE 1e0 END) ELSE "error"(concat('label ', COALESCE(CAST("label" AS VARCHAR), 'NULL'), ' is not a class; choose from ''0'', ''1''')) END,
(input_row) AS CASE  WHEN (((struct_extract(input_row, 'debt') <= 5) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (CASE  WHEN (((struct_extract(input_row, 'debt') <= 4) OR (struct_extract(input_row, 'debt') IS NULL))) THEN (0e0) ELSE 0.3333333333333333e0 END) WHEN ((struct_extract(input_row, 'debt') <= 6)) THEN (0.6666666666666666e0) ELSE 1e0 END;
COMMENT ON MACRO risk_probability IS 'sqltree model risk, made by sqltree_fit';
