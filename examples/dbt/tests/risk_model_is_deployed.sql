SELECT * FROM {{ ref('risk_model') }} WHERE NOT deployed OR metrics.auc < 0.7
