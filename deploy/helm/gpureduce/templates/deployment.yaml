{{- $gpu := eq .Values.backend "cuda" }}
{{- $memory := printf "%sMi" (include "gpureduce.memory" .) }}
{{- $secrets := dict "tls" .Values.tls.secretName "client-ca" .Values.tls.clientCaSecretName "tokens" .Values.tokens.secretName "callers" (.Values.callers).secretName }}
{{- $totals := include "gpureduce.accumulatorClaim" . }}
{{- $socket := include "gpureduce.sharedBytes" . }}
{{- $onNode := (.Values.socket).hostPath }}
apiVersion: apps/v1
kind: Deployment
{{ include "gpureduce.metadata" (list .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "gpureduce.selector" . | nindent 6 }}
  strategy:
    {{- if $totals }}
    {{- /* The old pod must let go of the accumulators' volume first. */}}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      {{- /* An old pod goes first and hands on its GPU or its node, so no spare one is needed. */}}
      {{- $handsOn := or $gpu (not (empty $onNode)) }}
      maxSurge: {{ $handsOn | ternary 0 1 }}
      maxUnavailable: {{ $handsOn | ternary 1 0 }}
    {{- end }}
  {{- /* Stock gRPC clients resolve a name at most every 30 s. Let them find each new replica before the
         next old one goes. */}}
  minReadySeconds: 35
  progressDeadlineSeconds: 900
  template:
    metadata:
      labels:
        {{- merge (include "gpureduce.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- /* A Service named gpureduce-* would put GPUREDUCE_* variables in the server's way. */}}
      enableServiceLinks: false
      automountServiceAccountToken: false
      {{- /* The last 10 s are for retiring the kernel and exiting. */}}
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.graceSeconds 10 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
        {{- with .Values.podSecurityContext }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: server
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "gpureduce.args" . | nindent 12 }}
          env:
            {{- include "gpureduce.env" . | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9464}
          {{- /* The kubelet speaks no TLS, so it has a port that serves health alone. Starting may
                 take minutes on a GPU whose driver has to compile the kernels. */}}
          startupProbe:
            grpc: {port: 50052, service: readiness}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            grpc: {port: 50052, service: readiness}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          resources:
            requests:
              cpu: {{ int .Values.cpus }}
              memory: {{ $memory }}
            limits:
              memory: {{ $memory }}
              {{- if $gpu }}
              {{ .Values.gpu.resource }}: 1
              {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cuda-cache, mountPath: /tmp/cuda-cache}
            {{- if $socket }}
            - {name: socket, mountPath: /run/gpureduce}
            {{- end }}
            {{- if $totals }}
            - {name: accumulators, mountPath: /var/lib/gpureduce}
            {{- end }}
            {{- if .Values.data.claimName }}
            - {name: data, mountPath: /data, subPath: {{ quote .Values.data.subPath }}, readOnly: true}
            {{- end }}
            {{- if (.Values.s3).roleArn }}
            - {name: web-identity, mountPath: /etc/gpureduce/web-identity, readOnly: true}
            {{- end }}
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/gpureduce/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
        {{- if (.Values.socket).containers }}
        {{- include "gpureduce.clientContainers" . | trim | nindent 8 }}
        {{- end }}
      volumes:
        {{- /* Kernels that the driver compiled outlive a restart of the container. */}}
        - name: cuda-cache
          emptyDir: {}
        {{- if $onNode }}
        - name: socket
          hostPath: {path: {{ quote $onNode }}, type: Directory}
        {{- else if $socket }}
        - name: socket
          emptyDir: {}
        {{- end }}
        {{- with $totals }}
        - name: accumulators
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
        {{- with .Values.data.claimName }}
        {{- /* Read-only here too, or the kubelet would hand every file in it to fsGroup. */}}
        - name: data
          persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}
        {{- end }}
        {{- if (.Values.s3).roleArn }}
        - name: web-identity
          projected:
            defaultMode: 0440
            sources:
              - serviceAccountToken: {audience: sts.amazonaws.com, path: token}
        {{- end }}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 0440
            {{- /* A CA's Secret often holds its private key too, which the pod must not get. */}}
            {{- if eq $volume "client-ca" }}
            items:
              - {key: ca.crt, path: ca.crt}
            {{- end }}
        {{- end }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gpureduce.selector" . | nindent 14 }}
      {{- $placement := pick .Values "affinity" "nodeSelector" "priorityClassName" "serviceAccountName" "tolerations" }}
      {{- if $gpu }}
      {{- $taint := dict "key" .Values.gpu.resource "operator" "Exists" "effect" "NoSchedule" }}
      {{- $_ := set $placement "tolerations" (append .Values.tolerations $taint) }}
      {{- $_ := set $placement "runtimeClassName" .Values.gpu.runtimeClassName }}
      {{- end }}
      {{- if $onNode }}
      {{- $_ := set $placement "affinity" (include "gpureduce.oneOnEachNode" . | fromYaml) }}
      {{- end }}
      {{- range $field, $value := $placement }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
