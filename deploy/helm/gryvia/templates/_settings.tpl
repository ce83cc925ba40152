{{/* Takes (list $ service values), and gives the service's environment. */}}
{{- define "gryvia.serviceEnv" -}}
{{- $ := first . }}
{{- $service := index . 1 }}
{{- $own := index . 2 }}
{{- $settings := dict
  "NATS_URL" (include "gryvia.clusterBusUrl" $ | replace "://" (printf "://%s:$(BUS_PASSWORD)@" $service))
  "HTTP_ADDRESS" (include "gryvia.httpAddress" $)
  "SYSTEM_NAMESPACE" $.Release.Namespace
  "NAMESPACES" (join "," $.Values.namespaces)
  "LOG_LEVEL" $own.logLevel
  "LEASE_SECONDS" $own.leaseSeconds
  "REBUILD_SECONDS" $own.rebuildSeconds
  "EVENT_RETENTION_HOURS" $.Values.events.retentionHours
  "EVENT_RETENTION_BYTES" (include "gryvia.bytes" $.Values.events.retentionSize)
  "EVENT_REPLICAS" $.Values.nats.replicas
  "ADMISSION_GATE" $.Values.aiOperator.admissionGate
  "KUEUE" $.Values.kueue.enabled
  "POOLS" (toJson $.Values.autoscaling.pools)
  "BUDGET_HORIZON_HOURS" $.Values.budgets.horizonHours
  "FAIR_SHARE_HALF_LIFE_HOURS" $.Values.fairShare.halfLifeHours
  "SINGLE_GPU_BOOST" $.Values.fairShare.singleGpuBoost
  "MIN_RUN_SECONDS" $.Values.preemption.minRunSeconds
  "RESERVE_GANG_AFTER_SECONDS" $.Values.reservations.gangAfterSeconds
  "RESERVE_AFTER_SECONDS" $.Values.reservations.afterSeconds
  "HAMI_COUNT_RESOURCE" $.Values.hami.count
  "HAMI_CORES_RESOURCE" $.Values.hami.cores
  "HAMI_MEMORY_RESOURCE" $.Values.hami.memory
  "HAMI_MEMORY_PERCENT_RESOURCE" $.Values.hami.memoryPercent
}}
{{- if $.Credentials.ca }}
  {{- $_ := set $settings "NATS_CA_FILE" "/etc/gryvia/ca.crt" }}
{{- end }}
{{- with $.Values.rdma.resource }}
  {{- $_ := set $settings "RDMA_RESOURCE" . }}
{{- end }}
{{- if eq $service "cost-meter" }}
  {{- $_ := set $settings "METER_SECONDS" $own.meterSeconds }}
  {{- $_ := set $settings "BACKUP_SECONDS" $own.backupSeconds }}
  {{- $_ := set $settings "RECORD_DAYS" $own.recordDays }}
{{- else if eq $service "checkpoint-guard" }}
  {{- $_ := set $settings "TRAINER_ADDRESS" "*:8081" }}
  {{- $_ := set $settings "PROGRESS_SECONDS" $.Values.checkpoints.progressSeconds }}
{{- else if eq $service "ai-operator" }}
  {{- $settings = mergeOverwrite (dict
    "CHECKPOINT_GUARD" $own.checkpointGuard
    "GUARD_PORT" 8081
    "CLUSTER_DOMAIN" $.Values.clusterDomain
    "RDMA_CAPABILITY" $.Values.rdma.capability
    "UNSCHEDULABLE_SECONDS" $own.unschedulableSeconds
    "START_FAILURE_SECONDS" $own.startFailureSeconds
    "START_TIMEOUT_SECONDS" $own.startTimeoutSeconds
    "IMAGE_PULL_SECONDS" $own.imagePullSeconds
    "NODE_LOSS_SECONDS" $own.nodeLossSeconds
    "NODE_FAULT_SECONDS" $own.nodeFaultSeconds
    "COLONIES" $.Values.colonies.enabled
    "COLONY_POLL_SECONDS" $.Values.colonies.pollSeconds
    "POOL_ASK_AFTER_SECONDS" $.Values.autoscaling.askAfterSeconds
    "POOL_RETRY_SECONDS" $.Values.autoscaling.retrySeconds
    "PLACEHOLDER_IMAGE" $.Values.autoscaling.placeholderImage
    "SUBSCRIPTION_ACK_SECONDS" $own.subscriptionAckSeconds
    "SUBSCRIPTION_EXPIRY_HOURS" $own.subscriptionExpiryHours
  ) $settings }}
{{- end -}}
- name: BUS_PASSWORD
  valueFrom:
    secretKeyRef: {name: gryvia-bus-service-{{ $service }}, key: password}
- name: GRYVIA_IDENTITY
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- range $name, $value := $settings }}
- {name: GRYVIA_{{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- range $own.extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Every address, of IPv4 and IPv6 alike. */}}
{{- define "gryvia.httpAddress" -}}
*:8080
{{- end }}
