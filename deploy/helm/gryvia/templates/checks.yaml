{{/* Refuses values that contradict each other or would have no effect. It renders nothing. */}}
{{- $nats := .Values.nats }}
{{- $tls := $nats.tls }}

{{- range compact (append $nats.externalServers $nats.busUrl) }}
  {{- if ne $tls.enabled (hasPrefix "tls://" .) }}
    {{- fail (printf "%s does not agree with nats.tls.enabled=%t. Start it with %s, or change that value." . $tls.enabled (ternary "tls://" "nats://" $tls.enabled)) }}
  {{- end }}
{{- end }}

{{- $pools := dict }}
{{- range .Values.autoscaling.pools }}
  {{- if eq (empty .provisioningClassName) (empty .placeholders) }}
    {{- fail (printf "The pool %s needs either provisioningClassName or `placeholders: true`." .name) }}
  {{- else if and .placeholders .parameters }}
    {{- fail (printf "The pool %s has placeholders, so its parameters would have no effect. Remove them." .name) }}
  {{- else if hasKey $pools .name }}
    {{- fail (printf "Two pools are named %s. Rename one." .name) }}
  {{- end }}
  {{- $_ := set $pools .name true }}
{{- end }}

{{- $generatesCertificate := and $tls.enabled .Values.credentials.generate (not $tls.existingSecret) (not $nats.externalServers) }}
{{- $idle := dict }}
{{- if $nats.externalServers }}
  {{- $_ := set $idle "nats.externalServers is set, so the chart runs no NATS" (dict
    "nats.tls.existingSecret" $tls.existingSecret
    "nats.service.type" (ne $nats.service.type "ClusterIP")
    "nats.service.annotations" $nats.service.annotations
    "nats.persistence.storageClass" $nats.persistence.storageClass
    "nats.nodeSelector" $nats.nodeSelector
    "nats.tolerations" $nats.tolerations
    "nats.affinity" $nats.affinity
    "networkPolicy.busFrom" .Values.networkPolicy.busFrom
  ) }}
{{- end }}
{{- if not $tls.enabled }}
  {{- $_ := set $idle "nats.tls.enabled is false" (dict "nats.tls.existingSecret" $tls.existingSecret "nats.tls.ca" $tls.ca) }}
{{- end }}
{{- if $generatesCertificate }}
  {{- $_ := set $idle "the chart makes the certificate and its CA" (dict "nats.tls.ca" $tls.ca) }}
{{- else }}
  {{- $_ := set $idle "the chart makes no certificate" (dict "nats.tls.extraNames" $tls.extraNames) }}
{{- end }}
{{- if not (hasPrefix "https://" .Values.monitoring.prometheus.url) }}
  {{- $_ := set $idle "monitoring.prometheus.url is no https URL" (dict "monitoring.prometheus.ca" .Values.monitoring.prometheus.ca) }}
{{- end }}
{{- if eq $nats.service.type "ClusterIP" }}
  {{- $_ := set $idle "nats.service.type is ClusterIP" (dict "nats.service.nodePort" $nats.service.nodePort) }}
{{- end }}
{{- if ne $nats.service.type "LoadBalancer" }}
  {{- $_ := set $idle "nats.service.type is not LoadBalancer" (dict "nats.service.loadBalancerSourceRanges" $nats.service.loadBalancerSourceRanges) }}
{{- end }}
{{- if not $nats.persistence.enabled }}
  {{- $_ := set $idle "nats.persistence.enabled is false" (dict "nats.persistence.storageClass" $nats.persistence.storageClass) }}
{{- end }}
{{- if not .Values.networkPolicy.enabled }}
  {{- $_ := set $idle "networkPolicy.enabled is false" (dict "networkPolicy.busFrom" .Values.networkPolicy.busFrom) }}
{{- end }}
{{- if not .Values.aiOperator.checkpointGuard }}
  {{- $_ := set $idle "aiOperator.checkpointGuard is false" (dict "checkpointGuard" .Values.checkpointGuard) }}
{{- end }}
{{- range $reason, $values := $idle }}
  {{- range $name, $value := $values }}
    {{- if $value }}
      {{- fail (printf "%s would have no effect: %s. Remove it." $name $reason) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if and (ne $nats.service.type "ClusterIP") (not $tls.enabled) }}
  {{- fail "Without TLS, passwords would leave the cluster as plain text. Set nats.tls.enabled=true, or nats.service.type=ClusterIP." }}
{{- end }}

{{- range $name, $ca := dict "nats.tls.ca" $tls.ca "monitoring.prometheus.ca" .Values.monitoring.prometheus.ca }}
  {{- if contains "PRIVATE KEY" $ca }}
    {{- fail (printf "%s holds a private key, and every user of the cluster could read it. Give only the CA's certificate." $name) }}
  {{- else if and $ca (not (contains "-----BEGIN CERTIFICATE-----" $ca)) }}
    {{- fail (printf "%s is not a PEM certificate. Give it with --set-file %s=ca.crt." $name $name) }}
  {{- end }}
{{- end }}

{{- if and .Values.monitoring.podMonitor.enabled .Values.networkPolicy.enabled (not .Values.networkPolicy.metricsFrom) }}
  {{- fail "The network policy would keep Prometheus from the PodMonitor's pods. Name its namespace in networkPolicy.metricsFrom." }}
{{- end }}

{{- range $service, $own := include "gryvia.services" . | fromJson }}
  {{- range $own.extraEnv }}
    {{- if regexMatch "^(GRYVIA_|BUS_PASSWORD$)" .name }}
      {{- fail (printf "The extraEnv of the %s has %s, which is the chart's to set. Use the value that `helm show values` lists for it." $service .name) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range keys (include "gryvia.selector" "any" | fromYaml) }}
  {{- if hasKey $.Values.podLabels . }}
    {{- fail (printf "podLabels has %s, by which the chart finds its pods. Remove it." .) }}
  {{- end }}
{{- end }}

{{- if not .Values.credentials.generate }}
  {{- $stored := lookup "v1" "Secret" .Release.Namespace "gryvia-bus-service-ai-operator" }}
  {{- $annotations := dig "metadata" "annotations" dict $stored }}
  {{- if and (hasKey $annotations "meta.helm.sh/release-name") (not (hasKey $annotations "helm.sh/resource-policy")) }}
    {{- fail (printf "With credentials.generate=false, Helm would delete the Secrets that it made. To keep them, run `kubectl -n %s annotate secrets -l app.kubernetes.io/name=gryvia helm.sh/resource-policy=keep` and upgrade again." .Release.Namespace) }}
  {{- end }}
{{- end }}

{{- if not $nats.externalServers }}
  {{- $disk := $nats.persistence }}
  {{- $retention := .Values.events.retentionSize }}
  {{- if lt (include "gryvia.bytes" $disk.size | int64) (include "gryvia.bytes" $retention | mul 2) }}
    {{- fail (printf "nats.persistence.size is %s, but must be at least twice events.retentionSize (%s). Raise the first or lower the second." $disk.size $retention) }}
  {{- end }}

  {{- $name := include "gryvia.natsSet" . }}
  {{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
    {{- if ne (dig "metadata" "annotations" "gryvia.io/persistence" "" .) (toJson $disk) }}
      {{- fail (printf "Kubernetes cannot change nats.persistence of a StatefulSet that exists. Run `kubectl -n %s delete statefulset %s --cascade=orphan` and upgrade again. Its claims stay as they are: resize or delete them yourself." $.Release.Namespace $name) }}
    {{- end }}
  {{- end }}
{{- end }}
