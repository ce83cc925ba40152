{{- $own := .Values.console }}
{{- $proxy := $own.proxy }}
{{- $isNamed := or $proxy.users $proxy.groups }}
{{- if and (not $own.enabled) (or $own.url $own.from $proxy.existingSecret $isNamed) }}
  {{- fail "The values under console would have no effect: console.enabled is false. Remove them." }}
{{- else if and $isNamed (not $proxy.existingSecret) }}
  {{- fail "No proxy is believed without console.proxy.existingSecret. Set it, or remove console.proxy.users and groups." }}
{{- else if and $proxy.existingSecret (not $proxy.users) }}
  {{- fail "console.proxy.users must list whom the console may impersonate, or be [\"*\"] for anyone." }}
{{- else if and $own.from (not .Values.networkPolicy.enabled) }}
  {{- fail "console.from would have no effect: networkPolicy.enabled is false. Remove it." }}
{{- else if and $own.url .Values.networkPolicy.enabled (not $own.from) }}
  {{- fail "The network policy would keep everyone from console.url. Name your ingress controller or proxy in console.from." }}
{{- end }}

{{- if $own.enabled }}
{{- $metadata := include "gryvia.metadata" (list $ "gryvia-console" "console") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
{{- if $proxy.existingSecret }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gryvia-console
  labels:
    {{- include "gryvia.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [users]
    verbs: [impersonate]
    {{- if not (has "*" $proxy.users) }}
    resourceNames: {{ toJson $proxy.users }}
    {{- end }}
  {{- with $proxy.groups }}
  - apiGroups: [""]
    resources: [groups]
    verbs: [impersonate]
    resourceNames: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gryvia-console
  labels:
    {{- include "gryvia.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gryvia-console}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: gryvia-console}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  # Sessions are in its memory, so a second would not know them.
  replicas: 1
  selector:
    matchLabels:
      {{- include "gryvia.selector" "console" | nindent 6 }}
  template:
    metadata:
      {{- include "gryvia.podMetadata" (list $ "console" list) | nindent 6 }}
    spec:
      {{- include "gryvia.podSpec" (list $ "console" $own) | nindent 6 }}
      containers:
        - name: console
          command: [gryvia-console]
          {{- include "gryvia.container" (list $ .Values.image $own.resources) | nindent 10 }}
          {{- include "gryvia.probes" $ | nindent 10 }}
          env:
            {{- range $name, $value := dict
              "HTTP_ADDRESS" (include "gryvia.httpAddress" $)
              "SYSTEM_NAMESPACE" .Release.Namespace
              "NAMESPACES" (join "," .Values.namespaces)
              "LOG_LEVEL" .Values.services.logLevel
              "CONSOLE_URL" $own.url
              "CONSOLE_USER_HEADER" $proxy.userHeader
              "CONSOLE_GROUPS_HEADER" $proxy.groupsHeader
              "CONSOLE_GROUPS" (toJson $proxy.groups)
            }}
            - {name: GRYVIA_{{ $name }}, value: {{ quote $value }}}
            {{- end }}
      {{- if $proxy.existingSecret }}
            - name: GRYVIA_CONSOLE_PROXY_SECRET
              valueFrom:
                secretKeyRef: {name: {{ quote $proxy.existingSecret }}, key: secret}
      {{- else }}
          volumeMounts:
            - {name: cluster-ca, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      # Viewers bring their tokens, so it gets none, and only the certificate to trust.
      automountServiceAccountToken: false
      volumes:
        - {name: cluster-ca, configMap: {name: kube-root-ca.crt}}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector:
    {{- include "gryvia.selector" "console" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gryvia.selector" "console" | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with $own.from }}
  ingress:
    - from: {{ toJson . }}
      ports: [{protocol: TCP, port: 8080}]
  {{- end }}
  egress:
    {{- include "gryvia.egressToKubernetes" . | nindent 4 }}
    {{- include "gryvia.egressToBus" . | nindent 4 }}
{{- end }}
{{- end }}
