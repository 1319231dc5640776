# Prometheus reads this file as it is. It must scrape port 9090 of Drover's pods as the jobs
# drover-router and drover-controller, with honor_labels, as the chart's PodMonitor does.
groups:
  - name: drover-router
    rules:
      - alert: DroverRoutersDown
        expr: absent(up{job="drover-router"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No router answers, so no model is served.
          description: Look at the pods of Drover's router Deployment.
      - alert: DroverRequestsFailing
        expr: >-
          sum by (model) (rate(drover_requests_total{code=~"5.."}[5m]))
          / sum by (model) (rate(drover_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the requests for {{ $labels.model }} fail.
          description: The routers log each failure, and `drover explain` says why a model does not serve.
      # Engines' 5xx and the picker's own, less the clients that left its queue, which it counts as 503s.
      # ModelServerError is left out, since it also counts an engine's 400 for a bad request.
      - alert: DroverPickerRequestsFailing
        expr: >-
          sum by (model_name) (
          rate(inference_objective_request_error_total{error_code=~"Internal|ServiceUnavailable"}[5m])
          or rate(drover_picker_server_errors_total[5m])
          or -rate(inference_extension_flow_control_request_queue_duration_seconds_count{outcome="EvictedContextCancelled"}[5m]))
          / sum by (model_name) (
          rate(inference_objective_request_total[5m])
          or rate(inference_objective_request_error_total{error_code!="ModelServerError"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the requests for "{{ $labels.model_name }}" through the picker fail.
          description: Its pool has no ready endpoint, or its engines answer 5xx. The routers log each refusal.
      - alert: DroverRequestsWaiting
        expr: sum by (model) (drover_queued_requests{priority!="low"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Requests for {{ $labels.model }} have been waiting for 15 minutes.
          description: It has too few replicas, or cannot wake. `drover explain` says which.
      - alert: DroverModelSaturated
        expr: >-
          min by (model) (drover_model_saturation) >= 1
          and min by (model) (drover_model_endpoints) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The engines of {{ $labels.model }} have been full for 30 minutes.
          description: Give it more replicas, unless the load is an evaluation's.
      - alert: DroverEngineFailing
        expr: max by (pod) (max_over_time(drover_endpoint_ejected[2m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Routers keep avoiding {{ $labels.pod }}.
          description: It is Ready, but its requests fail. Read its log.
  - name: drover-controller
    rules:
      - alert: DroverControllersDown
        expr: absent(up{job="drover-controller"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller answers, so no model wakes and no adapter loads.
          description: Look at the pods of Drover's controller Deployment.
      - alert: DroverNoLeader
        expr: max by (lease) (drover_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The Lease {{ $labels.lease }} has had no leader for 5 minutes, so its controller does nothing.
          description: The controllers' log says why they cannot take it. Check their rights, and the API server.
      - alert: DroverAdapterLoadsFailing
        expr: sum(increase(drover_adapter_loads_total{result="failure"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Adapters keep failing to load.
          description: "`drover status` shows which."
      - alert: DroverNoCapacity
        expr: max(drover_capacity_unplaced_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No machine can be had for some pods.
          description: Their annotation drover.dev/no-capacity says why.
      - alert: DroverCapacityWritesFailing
        expr: sum(increase(drover_capacity_write_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing changes to NodeClaims or pods.
          description: The log of the controller that holds the Lease drover-capacity says why.
      - alert: DroverCatalogInvalid
        expr: max(drover_capacity_catalog_invalid) == 1
        labels: {severity: warning}
        annotations:
          summary: An edit of the catalogue could not be read, so an older one is in use.
          description: The controllers' log names the mistake. Mend it before they restart.
      - alert: DroverModelsThrashing
        expr: sum(rate(drover_scaling_changes_total{reason="yield"}[15m])) * 60 > 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Models have been taking GPUs from each other more than once a minute, for an hour.
          description: Add GPUs, or lengthen drover.dev/turn.
