-- depends_on: {{ ref('risk_model') }}
SELECT id, risk_probability(loan) AS probability
FROM {{ ref('loans') }} AS loan
WHERE defaulted IS NULL
