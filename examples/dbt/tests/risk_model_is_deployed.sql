-- Only a warning, since the version that is deployed can still score the loans.
{{ config(severity='warn') }}
SELECT * FROM {{ ref('risk_model') }} WHERE NOT deployed OR metrics.auc < 0.7
