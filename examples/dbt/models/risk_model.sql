-- Each run stores a version, and deploys it as the macro risk() unless it is worse than the last.
SELECT fit.* FROM (
  SELECT sqltree_fit('risk', '{{ ref("closed_loans") }}', 'defaulted', {
    model: 'boosting', holdout: 0.2, require: 'auc>=current-0.01'
  }) AS fit
)
