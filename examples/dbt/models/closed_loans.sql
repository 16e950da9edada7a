SELECT * EXCLUDE (id) FROM {{ ref('loans') }} WHERE defaulted IS NOT NULL
