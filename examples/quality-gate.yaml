# Gives the adapter sql-v2 the traffic of sql, if it answers these questions as well.
apiVersion: v1
kind: ConfigMap
metadata:
  name: queries
data:
  queries.csv: |
    prompt,answer
    Count the rows of users in SQL:,SELECT COUNT(*) FROM users;
    List the names in users in SQL:,SELECT name FROM users;
---
apiVersion: drover.dev/v1alpha1
kind: QualityGate
metadata:
  name: sql
spec:
  model: sql
  candidate: sql-v2
  tasks: [queries]
  datasets: [queries]
  maxDrop: 0.02
  rollout:
    steps: [10, 50, 100]
    stepDuration: 5m
