# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gryviaaijobs.gryvia.io
spec:
  group: gryvia.io
  scope: Namespaced
  names:
    kind: GryviaAIJob
    plural: gryviaaijobs
    singular: gryviaaijob
    shortNames:
    - aijob
    - gjob
    categories:
    - gryvia
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Type
      type: string
      jsonPath: .spec.type
      priority: 0
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: GPUs
      type: integer
      jsonPath: .spec.gpus
      priority: 0
    - name: Nodes
      type: integer
      jsonPath: .spec.distributed.nodes
      priority: 0
    - name: GPU-Type
      type: string
      jsonPath: .spec.gpuType
      priority: 0
    - name: Cost
      type: number
      jsonPath: .status.cost.total
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Retries
      type: integer
      jsonPath: .status.retries
      priority: 1
    - name: Priority
      type: integer
      jsonPath: .spec.priority
      priority: 1
    - name: Model
      type: string
      jsonPath: .spec.model
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 253
          spec:
            type: object
            properties:
              type:
                enum:
                - training
                - inference
                - fine-tuning
                - evaluation
                type: string
                description: '`inference` runs as a StatefulSet until it is stopped; the others run to
                  completion.'
              gpus:
                type: integer
                maximum: 1024
                minimum: 0
                description: GPUs; 0 runs on CPUs only. For a distributed job, either the total or the
                  number per pod.
              image:
                type: string
                maxLength: 1024
                pattern: ^\S+$
                description: The container image.
              gpuType:
                type: string
                maxLength: 253
                description: Such as `A100-80G`, in any spelling. `A100` accepts every size; `any` every
                  type.
              gpuTypes:
                type: array
                items:
                  type: string
                  minLength: 1
                  maxLength: 253
                maxItems: 16
                description: 'In place of `gpuType`: the job takes the cheapest of these that has room.'
              gpuShare:
                type: object
                properties:
                  cores:
                    type: integer
                    maximum: 100
                    minimum: 1
                    description: Percent of a card's compute. Without it, the pod has whatever is idle.
                  memory:
                    type: integer
                    maximum: 1048576
                    minimum: 1
                    description: MiB of a card's memory. Without it, the same percentage as `cores`.
                description: A part of each GPU in place of all of it. It is charged as the larger of
                  its two parts.
                x-kubernetes-validations:
                - rule: has(self.cores) || has(self.memory)
                  message: 'say how much of a GPU to take: cores in percent, memory in MiB, or both'
                  fieldPath: .cores
              migProfile:
                type: string
                maxLength: 32
                pattern: ^[1-7]g\.[0-9]{1,3}gb([-+.][a-z]{2,3}(\.all)?)?$
                description: Such as `1g.10gb`. Each of the job's GPUs is then a MIG slice of this profile.
              topology:
                type: object
                properties:
                  required:
                    type: string
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    description: The node label. The job waits until it fits within one value.
                  preferred:
                    type: string
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    description: The node label. The job spreads over more values if it must.
                description: Keeps a job's pods on nodes that have the same value of a label, such as
                  a rack's.
                x-kubernetes-validations:
                - rule: has(self.required) != has(self.preferred)
                  message: give either required or preferred, with a node label such as topology.kubernetes.io/zone
                  fieldPath: .required
              model:
                type: string
                maxLength: 253
                description: The model's name, shown by `kubectl get -o wide` and put on the pods as an
                  annotation.
              network:
                enum:
                - standard
                - rdma
                - sriov
                type: string
                description: '`rdma` and `sriov` need nodes labelled `gryvia.io/rdma` or `gryvia.io/sriov`.'
              distributed:
                type: object
                properties:
                  enabled:
                    type: boolean
                    description: Must be true for the other fields to apply.
                  framework:
                    enum:
                    - pytorch
                    - tensorflow
                    - horovod
                    - deepspeed
                    - megatron
                    - jax
                    type: string
                    description: Chooses which launcher's variables and files the pods get.
                  backend:
                    enum:
                    - nccl
                    - gloo
                    - mpi
                    type: string
                    description: With `gloo`, `NCCL_DEBUG` is not set.
                  nodes:
                    type: integer
                    maximum: 1024
                    minimum: 1
                    description: The number of pods. Several may share a node.
                  gpusPerNode:
                    type: integer
                    maximum: 1024
                    minimum: 0
                    description: GPUs for each pod. Without it, `spec.gpus` is taken as that number.
                  restart:
                    enum:
                    - gang
                    - pod
                    type: string
                    description: When one pod fails, restart all of them as one retry, or only that pod.
                  elastic:
                    type: object
                    properties:
                      minNodes:
                        type: integer
                        maximum: 1024
                        minimum: 1
                        description: The fewest pods of a restart, which takes as many as fit. The first
                          start has all `nodes`.
                    required:
                    - minNodes
                    description: Lets a job restart with fewer pods rather than wait.
                description: Runs the job as a gang of pods that start and stop together.
                x-kubernetes-validations:
                - rule: has(self.enabled) || !has(self.nodes) && !has(self.gpusPerNode) && !has(self.elastic)
                  message: 'set enabled: true, or remove the distributed block; as it is, one pod would
                    run'
                  fieldPath: .enabled
                - rule: '!has(self.elastic) || self.elastic.minNodes <= self.?nodes.orValue(1)'
                  message: elastic.minNodes is more than nodes, which is the job's full size; lower it
                  fieldPath: .elastic
              roles:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    replicas:
                      type: integer
                      maximum: 1024
                      minimum: 1
                    restartPolicy:
                      enum:
                      - OnFailure
                      - ExitCode
                      - Never
                      type: string
                      description: 'Which of its failures `retryLimit` covers: all, exit codes from 128,
                        or none.'
                    template:
                      type: object
                      description: A pod template, laid over the job's own pod fields. Its first container
                        is the trainer.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  - template
                  description: Identical pods, which run as the Job `<job>-<role>`. Ranks count through
                    the roles.
                minItems: 1
                maxItems: 8
                description: Pods that differ, as one gang. `gpus` is then their total, and `image` their
                  default.
              kubeflow:
                type: object
                properties:
                  nprocPerNode:
                    type: string
                    maxLength: 4
                    pattern: ^(auto|cpu|gpu|xpu|[1-9][0-9]{0,3})$
                    description: The processes that torchrun starts in each pod.
                  elasticPolicy:
                    type: object
                    properties:
                      minReplicas:
                        type: integer
                        maximum: 1000000
                        minimum: 1
                        description: Also the fewest pods of a restart. By default `maxReplicas`, or else
                          all the workers.
                      maxReplicas:
                        type: integer
                        maximum: 1000000
                        minimum: 1
                      maxRestarts:
                        type: integer
                        minimum: 0
                      rdzvBackend:
                        type: string
                        maxLength: 253
                      rdzvHost:
                        type: string
                        maxLength: 253
                        description: By default the first worker.
                      rdzvPort:
                        type: integer
                        maximum: 65535
                        minimum: 1
                      rdzvId:
                        type: string
                        maxLength: 253
                      rdzvConf:
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              maxLength: 253
                            value:
                              type: string
                              maxLength: 253
                          required:
                          - key
                          - value
                        maxItems: 32
                      standalone:
                        type: boolean
                    description: torchrun's rendezvous, as in a PyTorchJob.
                description: Gives the roles `master` and `worker` Kubeflow's variables, labels and host
                  names.
              command:
                type: array
                items:
                  type: string
                  maxLength: 131072
                maxItems: 256
                description: Replaces the image's entry point. `$(VAR)` is expanded; `$VAR` is not.
              args:
                type: array
                items:
                  type: string
                  maxLength: 131072
                maxItems: 1024
                description: The command's arguments.
              env:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[ -<>-~]+$
                    value:
                      type: string
                      maxLength: 131072
                    valueFrom:
                      type: object
                      properties:
                        secretKeyRef:
                          type: object
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            key:
                              type: string
                              maxLength: 253
                            optional:
                              type: boolean
                          required:
                          - name
                          - key
                        configMapKeyRef:
                          type: object
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            key:
                              type: string
                              maxLength: 253
                            optional:
                              type: boolean
                          required:
                          - name
                          - key
                        fieldRef:
                          type: object
                          properties:
                            fieldPath:
                              type: string
                              minLength: 1
                              maxLength: 4096
                            apiVersion:
                              type: string
                              maxLength: 253
                          required:
                          - fieldPath
                        resourceFieldRef:
                          type: object
                          properties:
                            resource:
                              type: string
                              maxLength: 253
                            containerName:
                              type: string
                              maxLength: 253
                            divisor:
                              x-kubernetes-int-or-string: true
                              pattern: ^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                              maxLength: 32
                          required:
                          - resource
                  required:
                  - name
                  x-kubernetes-validations:
                  - rule: '!has(self.value) || self.value == '''' || !has(self.valueFrom)'
                    message: give either value or valueFrom, not both
                    fieldPath: .valueFrom
                maxItems: 512
                description: Environment variables. They can refer to the ones that Gryvia sets, and replace
                  them.
              workingDir:
                type: string
                minLength: 1
                maxLength: 4096
                description: Where the command starts.
              workdirFrom:
                type: object
                properties:
                  name:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                required:
                - name
                description: A ConfigMap from `gryvia submit --workdir`. Each pod unpacks it at `/workdir`.
              imagePullPolicy:
                enum:
                - Always
                - IfNotPresent
                - Never
                type: string
                description: As in Kubernetes.
              imagePullSecrets:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  required:
                  - name
                maxItems: 16
                description: As in Kubernetes.
              serviceAccountName:
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                description: As in Kubernetes.
              securityContext:
                type: object
                properties:
                  runAsUser:
                    type: integer
                  runAsGroup:
                    type: integer
                  runAsNonRoot:
                    type: boolean
                  privileged:
                    type: boolean
                  allowPrivilegeEscalation:
                    type: boolean
                  readOnlyRootFilesystem:
                    type: boolean
                  capabilities:
                    type: object
                    properties:
                      add:
                        type: array
                        items:
                          type: string
                          maxLength: 253
                        maxItems: 64
                      drop:
                        type: array
                        items:
                          type: string
                          maxLength: 253
                        maxItems: 64
                  seccompProfile:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  appArmorProfile:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  seLinuxOptions:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  fsGroup:
                    type: integer
                  fsGroupChangePolicy:
                    enum:
                    - Always
                    - OnRootMismatch
                    type: string
                  supplementalGroups:
                    type: array
                    items:
                      type: integer
                    maxItems: 64
                description: A container's security context, and the fields that Kubernetes has only on
                  the pod.
              podAnnotations:
                type: object
                maxProperties: 64
                description: Annotations for every pod.
                additionalProperties:
                  type: string
                  maxLength: 131072
              resources:
                type: object
                properties:
                  requests:
                    type: object
                    maxProperties: 32
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                      pattern: ^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                      maxLength: 32
                  limits:
                    type: object
                    maxProperties: 32
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                      pattern: ^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                      maxLength: 32
                x-kubernetes-validations:
                - rule: '!has(self.requests) || self.requests.all(name, !(name in [''nvidia.com/gpu'',
                    ''nvidia.com/gpu.shared'', ''nvidia.com/gpucores'', ''nvidia.com/gpumem'', ''nvidia.com/gpumem-percentage'',
                    ''nvidia.com/vgpu'']) && !name.startsWith(''nvidia.com/mig-''))'
                  message: 'remove nvidia.com/gpu, or the resource that stands for it: Gryvia adds it
                    from spec.gpus, with spec.gpuShare or spec.migProfile for a part of a GPU'
                  fieldPath: .requests
                - rule: '!has(self.limits) || self.limits.all(name, !(name in [''nvidia.com/gpu'', ''nvidia.com/gpu.shared'',
                    ''nvidia.com/gpucores'', ''nvidia.com/gpumem'', ''nvidia.com/gpumem-percentage'',
                    ''nvidia.com/vgpu'']) && !name.startsWith(''nvidia.com/mig-''))'
                  message: 'remove nvidia.com/gpu, or the resource that stands for it: Gryvia adds it
                    from spec.gpus, with spec.gpuShare or spec.migProfile for a part of a GPU'
                  fieldPath: .limits
                description: CPU, memory and other resources of each pod. Gryvia adds the GPUs.
              ports:
                type: array
                items:
                  type: object
                  properties:
                    containerPort:
                      type: integer
                      maximum: 65535
                      minimum: 1
                    name:
                      type: string
                      maxLength: 15
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    protocol:
                      enum:
                      - TCP
                      - UDP
                      - SCTP
                      type: string
                  required:
                  - containerPort
                maxItems: 16
                description: Ports served behind a Service named after the job. The first is `status.endpoint`.
              readinessProbe:
                type: object
                properties:
                  httpGet:
                    type: object
                    properties:
                      port:
                        x-kubernetes-int-or-string: true
                      path:
                        type: string
                        minLength: 1
                        maxLength: 4096
                      host:
                        type: string
                        maxLength: 253
                      scheme:
                        enum:
                        - HTTP
                        - HTTPS
                        type: string
                      httpHeaders:
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              type: string
                              maxLength: 253
                            value:
                              type: string
                              minLength: 1
                              maxLength: 4096
                          required:
                          - name
                          - value
                        maxItems: 16
                    required:
                    - port
                  tcpSocket:
                    type: object
                    properties:
                      port:
                        x-kubernetes-int-or-string: true
                    required:
                    - port
                  exec:
                    type: object
                    properties:
                      command:
                        type: array
                        items:
                          type: string
                          maxLength: 131072
                        maxItems: 64
                    required:
                    - command
                  grpc:
                    type: object
                    properties:
                      port:
                        type: integer
                        maximum: 65535
                        minimum: 1
                      service:
                        type: string
                        maxLength: 253
                    required:
                    - port
                  initialDelaySeconds:
                    type: integer
                  periodSeconds:
                    type: integer
                  timeoutSeconds:
                    type: integer
                  successThreshold:
                    type: integer
                  failureThreshold:
                    type: integer
                description: When a pod counts as ready. For inference with ports, by default when the
                  first is open.
              headlessService:
                type: boolean
                description: Whether pods get DNS names through the Service `<job>-headless`.
              storage:
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                description: A StorageClass. The job gets the claim `<job>-data` at `/data`, kept until
                  it is deleted.
              storageRequest:
                x-kubernetes-int-or-string: true
                pattern: ^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                maxLength: 32
                description: The size of that claim.
              storageAccessMode:
                enum:
                - ReadWriteOnce
                - ReadWriteMany
                type: string
                description: By default `ReadWriteMany` for several pods, and `ReadWriteOnce` for one.
              storageRetain:
                type: boolean
                description: Keeps the claim for good when the job is deleted. Setting it back does not
                  undo that.
              storageClaim:
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                description: An existing claim to mount at `/data`, in place of a new one. `gryvia rerun`
                  sets it.
              resumeFrom:
                type: array
                items:
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxItems: 16
                description: Other jobs' checkpoint folders, to resume from until it has a commit of its
                  own.
              volumes:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    persistentVolumeClaim:
                      type: object
                      properties:
                        claimName:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        readOnly:
                          type: boolean
                      required:
                      - claimName
                    secret:
                      type: object
                      properties:
                        items:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                maxLength: 253
                              path:
                                type: string
                                minLength: 1
                                maxLength: 4096
                              mode:
                                type: integer
                            required:
                            - key
                            - path
                          maxItems: 64
                        defaultMode:
                          type: integer
                        optional:
                          type: boolean
                        secretName:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      required:
                      - secretName
                    configMap:
                      type: object
                      properties:
                        items:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                maxLength: 253
                              path:
                                type: string
                                minLength: 1
                                maxLength: 4096
                              mode:
                                type: integer
                            required:
                            - key
                            - path
                          maxItems: 64
                        defaultMode:
                          type: integer
                        optional:
                          type: boolean
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      required:
                      - name
                    emptyDir:
                      type: object
                      properties:
                        medium:
                          type: string
                          maxLength: 253
                        sizeLimit:
                          x-kubernetes-int-or-string: true
                          pattern: ^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                          maxLength: 32
                    hostPath:
                      type: object
                      properties:
                        path:
                          type: string
                          minLength: 1
                          maxLength: 4096
                        type:
                          type: string
                          maxLength: 253
                      required:
                      - path
                    nfs:
                      type: object
                      properties:
                        server:
                          type: string
                          maxLength: 253
                        path:
                          type: string
                          minLength: 1
                          maxLength: 4096
                        readOnly:
                          type: boolean
                      required:
                      - server
                      - path
                    csi:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    downwardAPI:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    ephemeral:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    projected:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                maxItems: 64
                description: As in Kubernetes.
              volumeMounts:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    mountPath:
                      type: string
                      minLength: 1
                      maxLength: 4096
                    readOnly:
                      type: boolean
                    subPath:
                      type: string
                      minLength: 1
                      maxLength: 4096
                    subPathExpr:
                      type: string
                      minLength: 1
                      maxLength: 4096
                    mountPropagation:
                      enum:
                      - None
                      - HostToContainer
                      - Bidirectional
                      type: string
                  required:
                  - name
                  - mountPath
                maxItems: 64
                description: As in Kubernetes.
              nodeSelector:
                type: object
                maxProperties: 64
                description: Labels that a node must have.
                additionalProperties:
                  type: string
                  maxLength: 63
              tolerations:
                type: array
                items:
                  type: object
                  properties:
                    key:
                      type: string
                      maxLength: 253
                    operator:
                      enum:
                      - Equal
                      - Exists
                      type: string
                    value:
                      type: string
                      maxLength: 253
                    effect:
                      enum:
                      - ''
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    tolerationSeconds:
                      type: integer
                maxItems: 32
                description: As in Kubernetes. A job with GPUs also tolerates the taint `nvidia.com/gpu`.
              affinity:
                type: object
                properties:
                  nodeAffinity:
                    type: object
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        type: object
                        properties:
                          nodeSelectorTerms:
                            type: array
                            items:
                              type: object
                              properties:
                                matchExpressions:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        maxLength: 253
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                        type: string
                                      values:
                                        type: array
                                        items:
                                          type: string
                                          maxLength: 253
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                  maxItems: 16
                                matchFields:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        maxLength: 253
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                        type: string
                                      values:
                                        type: array
                                        items:
                                          type: string
                                          maxLength: 253
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                  maxItems: 16
                            minItems: 1
                            maxItems: 16
                        required:
                        - nodeSelectorTerms
                      preferredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              maximum: 100
                              minimum: 1
                            preference:
                              type: object
                              properties:
                                matchExpressions:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        maxLength: 253
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                        type: string
                                      values:
                                        type: array
                                        items:
                                          type: string
                                          maxLength: 253
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                  maxItems: 16
                                matchFields:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        maxLength: 253
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                        type: string
                                      values:
                                        type: array
                                        items:
                                          type: string
                                          maxLength: 253
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                  maxItems: 16
                          required:
                          - weight
                          - preference
                        maxItems: 16
                  podAffinity:
                    type: object
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items:
                          type: object
                          properties:
                            labelSelector:
                              type: object
                              properties:
                                matchLabels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 63
                                matchExpressions:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        maxLength: 253
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                        type: string
                                      values:
                                        type: array
                                        items:
                                          type: string
                                          maxLength: 253
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                  maxItems: 16
                            topologyKey:
                              type: string
                              minLength: 1
                              maxLength: 253
                            namespaces:
                              type: array
                              items:
                                type: string
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              maxItems: 16
                          required:
                          - labelSelector
                          - topologyKey
                        maxItems: 8
                      preferredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              maximum: 100
                              minimum: 1
                            podAffinityTerm:
                              type: object
                              properties:
                                labelSelector:
                                  type: object
                                  properties:
                                    matchLabels:
                                      type: object
                                      maxProperties: 64
                                      additionalProperties:
                                        type: string
                                        maxLength: 63
                                    matchExpressions:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            maxLength: 253
                                          operator:
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            - Gt
                                            - Lt
                                            type: string
                                          values:
                                            type: array
                                            items:
                                              type: string
                                              maxLength: 253
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                      maxItems: 16
                                topologyKey:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                namespaces:
                                  type: array
                                  items:
                                    type: string
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  maxItems: 16
                              required:
                              - labelSelector
                              - topologyKey
                          required:
                          - weight
                          - podAffinityTerm
                        maxItems: 8
                  podAntiAffinity:
                    type: object
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items:
                          type: object
                          properties:
                            labelSelector:
                              type: object
                              properties:
                                matchLabels:
                                  type: object
                                  maxProperties: 64
                                  additionalProperties:
                                    type: string
                                    maxLength: 63
                                matchExpressions:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        maxLength: 253
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                        type: string
                                      values:
                                        type: array
                                        items:
                                          type: string
                                          maxLength: 253
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                  maxItems: 16
                            topologyKey:
                              type: string
                              minLength: 1
                              maxLength: 253
                            namespaces:
                              type: array
                              items:
                                type: string
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              maxItems: 16
                          required:
                          - labelSelector
                          - topologyKey
                        maxItems: 8
                      preferredDuringSchedulingIgnoredDuringExecution:
                        type: array
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              maximum: 100
                              minimum: 1
                            podAffinityTerm:
                              type: object
                              properties:
                                labelSelector:
                                  type: object
                                  properties:
                                    matchLabels:
                                      type: object
                                      maxProperties: 64
                                      additionalProperties:
                                        type: string
                                        maxLength: 63
                                    matchExpressions:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            maxLength: 253
                                          operator:
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            - Gt
                                            - Lt
                                            type: string
                                          values:
                                            type: array
                                            items:
                                              type: string
                                              maxLength: 253
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                      maxItems: 16
                                topologyKey:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                namespaces:
                                  type: array
                                  items:
                                    type: string
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  maxItems: 16
                              required:
                              - labelSelector
                              - topologyKey
                          required:
                          - weight
                          - podAffinityTerm
                        maxItems: 8
                description: As in Kubernetes, less `namespaceSelector` and `matchLabelKeys`.
              colony:
                type: string
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                description: A GryviaColony. The job runs in that cluster, by its quotas and at its prices.
              after:
                type: array
                items:
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxItems: 64
                description: Jobs of this namespace that must succeed first. If one does not, this job
                  is cancelled.
              sweep:
                type: object
                properties:
                  name:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    description: Jobs of one namespace with the same name here share `maxParallel`.
                  index:
                    type: integer
                    maximum: 1000
                    minimum: 1
                    description: From 1. Lower numbers get their turn first.
                  size:
                    type: integer
                    maximum: 1000
                    minimum: 1
                    description: How many jobs the whole sweep has.
                  maxParallel:
                    type: integer
                    maximum: 1000
                    minimum: 1
                    description: The job gets its turn when fewer than this many have theirs.
                  parameters:
                    type: object
                    maxProperties: 16
                    description: This job's values. `lr` is given to the pods as `GRYVIA_SWEEP_LR`.
                    additionalProperties:
                      type: string
                      maxLength: 1024
                  digest:
                    type: string
                    maxLength: 64
                    description: Of all the sweep's jobs. It tells a repeated submit from a changed sweep.
                required:
                - name
                description: A job's place in a sweep. `gryvia submit --sweep` writes it.
              priority:
                type: integer
                maximum: 100
                minimum: 0
                description: Higher starts first, and preempts lower-priority jobs of the same team.
              queueName:
                type: string
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                description: A LocalQueue of Kueue, which then decides when the job runs. It needs `kueue.enabled`.
              priorityClassName:
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                description: The pods' PriorityClass, for Kubernetes. Among jobs, only `priority` counts.
              succeedsWhen:
                enum:
                - all
                - rank0
                - any
                type: string
                description: Which ranks must exit with 0. The others are then stopped, as `cleanPodPolicy`
                  says.
              cleanPodPolicy:
                enum:
                - None
                - Running
                - All
                type: string
                description: When the job ends, its other ranks get 30 s to finish after a success (`None`),
                  or are stopped at once (`Running`). `All` also deletes the finished pods.
              ttlSecondsAfterFinished:
                type: integer
                maximum: 2147483647
                minimum: 0
                description: Deletes the job, as `gryvia delete` does, this long after it has finished.
              retryLimit:
                type: integer
                maximum: 1000
                minimum: 0
                description: How many failures are retried. Preemption and infrastructure faults do not
                  count.
              timeout:
                type: string
                maxLength: 32
                pattern: ^([0-9]{1,7}(\.[0-9]+)?[dhms])+$
                description: The limit on run time over all attempts, such as `90m` or `1d12h`. Waiting
                  does not count.
              workloadKind:
                enum:
                - job
                - statefulset
                type: string
                description: By default `statefulset` for inference, and `job` otherwise.
              suspend:
                type: boolean
                description: Stops the pods and gives back GPUs and quota, until it is false again.
            required:
            - type
            - gpus
            - image
            description: What to run. Once it is placed, only `priority`, `suspend` and `storageRetain`
              change.
            x-kubernetes-validations:
            - rule: '!(self.?distributed.?enabled.orValue(false) && !has(self.roles)) || self.gpus ==
                self.distributed.?gpusPerNode.orValue(self.gpus) || self.gpus == self.distributed.?nodes.orValue(1)
                * self.distributed.?gpusPerNode.orValue(self.gpus)'
              message: gpus must be distributed.gpusPerNode, or the total of nodes × gpusPerNode
              fieldPath: .gpus
            - rule: '!(self.?distributed.?enabled.orValue(false) && !has(self.roles)) || self.distributed.?nodes.orValue(1)
                * self.distributed.?gpusPerNode.orValue(self.gpus) <= 1024'
              message: nodes × gpusPerNode is more than 1024 GPUs; ask for fewer
              fieldPath: .distributed
            - rule: '!has(self.gpuType) || !has(self.gpuTypes) || size(self.gpuTypes) == 0'
              message: give either gpuType or gpuTypes, not both
              fieldPath: .gpuTypes
            - rule: '!has(self.gpuShare) || !has(self.migProfile)'
              message: give either gpuShare or migProfile, not both
              fieldPath: .migProfile
            - rule: self.gpus > 0 || !has(self.gpuShare) && !has(self.migProfile)
              message: gpus counts the shares or slices of gpuShare and migProfile; set it to 1 or more
              fieldPath: .gpus
            - rule: '!has(self.storage) || !has(self.volumeMounts) || self.volumeMounts.all(m, !(m.mountPath
                in [''/data'', ''/data/'']))'
              message: spec.storage is already mounted at /data; mount this volume elsewhere, or remove
                spec.storage
              fieldPath: .volumeMounts
            - rule: has(self.storage) || !has(self.storageRequest) && !has(self.storageAccessMode)
              message: storageRequest and storageAccessMode need spec.storage, the name of a StorageClass
              fieldPath: .storage
            - rule: has(self.storage) || !self.?storageRetain.orValue(false) && !has(self.storageClaim)
              message: storageRetain and storageClaim need spec.storage, the name of a StorageClass
              fieldPath: .storage
            - rule: '!has(self.volumes) || self.volumes.all(v, !v.name.startsWith(''gryvia-''))'
              message: volume names that start with gryvia- are Gryvia's; choose another
              fieldPath: .volumes
            - rule: '!self.?distributed.?enabled.orValue(false) || self.?headlessService.orValue(true)'
              message: a distributed job finds its peers through the headless Service; remove this field
              fieldPath: .headlessService
            - rule: '!(self.?workloadKind.orValue(self.type == ''inference'' ? ''statefulset'' : ''job'')
                == ''statefulset'') || !has(self.timeout) && self.?retryLimit.orValue(0) == 0'
              message: 'a StatefulSet restarts for ever, so timeout and retryLimit cannot apply; remove
                them, or set workloadKind: job'
              fieldPath: .workloadKind
            - rule: '!has(self.succeedsWhen) && !has(self.cleanPodPolicy) || !(self.?workloadKind.orValue(self.type
                == ''inference'' ? ''statefulset'' : ''job'') == ''statefulset'')'
              message: 'a StatefulSet never finishes, so succeedsWhen and cleanPodPolicy cannot apply;
                remove them, or set workloadKind: job'
              fieldPath: .workloadKind
            - rule: '!has(self.roles) || self.roles.all(a, self.roles.exists_one(b, a.name == b.name))'
              message: two roles have the same name; rename one
              fieldPath: .roles
            - rule: '!has(self.roles) || !has(self.gpuShare) && !has(self.migProfile) && !self.?distributed.?gpusPerNode.hasValue()'
              message: with roles, each template asks for its own GPUs; remove gpuShare, migProfile and
                distributed.gpusPerNode
              fieldPath: .roles
          status:
            type: object
            properties:
              history:
                type: array
                items:
                  type: object
                  properties:
                    number:
                      type: integer
                      description: Counts from 1 within the slice, without gaps.
                    type:
                      type: string
                      description: The event type.
                    time:
                      type: string
                      format: date-time
                    attempt:
                      type: integer
                    reason:
                      type: string
                      description: One word, for programs.
                    message:
                      type: string
                      description: A sentence, for people.
                  required:
                  - number
                  - type
                  - time
                  description: One transition.
                description: The latest transitions. Each is published as an event after it is stored
                  here.
              phase:
                enum:
                - Pending
                - Queued
                - Scheduling
                - Running
                - Suspended
                - Preempted
                - Succeeded
                - Failed
                - Cancelled
                - Rejected
                type: string
              message:
                type: string
                description: The phase explained.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: '`Scheduled`, `Finished`, or `HandedOver` where a Kueue queue was named
                        in vain.'
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              observedGeneration:
                type: integer
                description: The version of the spec that this status reflects.
              startTime:
                type: string
                format: date-time
                description: When a pod first ran.
              completionTime:
                type: string
                format: date-time
                description: When the phase became final.
              nodesAllocated:
                type: array
                items:
                  type: string
                description: The nodes that the job holds or, once it has finished, last ran on.
              gpusAllocated:
                type: number
                minimum: 0
                description: The GPUs that it holds now.
              replicasReady:
                type: integer
              retries:
                type: integer
                description: How much of `retryLimit` is used.
              preemptions:
                type: integer
              runSeconds:
                type: number
                description: The run time of the attempts that have ended.
              setbacks:
                type: integer
                description: How often it has restarted after a fault since its last healthy run.
              notBefore:
                type: string
                format: date-time
                description: The end of the back-off after a failed attempt.
              endpoint:
                type: string
                description: '`host:port` inside the cluster, for a job with ports.'
              attempts:
                type: array
                items:
                  type: object
                  properties:
                    number:
                      type: integer
                      description: Counts from 1.
                    team:
                      type: string
                    nodes:
                      type: array
                      items:
                        type: string
                      description: The node of each rank. An elastic job may have fewer than its spec
                        asks for. Under Kueue, an entry is empty until that rank's pod is bound.
                    gpus:
                      type: number
                      minimum: 0
                      description: 'As they are charged: a share or a MIG slice is a fraction.'
                    gpuType:
                      type: string
                    scheduledAt:
                      type: string
                      format: date-time
                      description: When the nodes were taken. Run time counts from here.
                    backfill:
                      type: boolean
                      description: True if it runs in room that is reserved for another job, and so yields
                        when that is due.
                    startedAt:
                      type: string
                      format: date-time
                      description: When the first pod was ready.
                    graceSeconds:
                      type: integer
                      description: How long its pods have between SIGTERM and SIGKILL.
                    renamed:
                      type: boolean
                      description: True if its StatefulSet is `<job>-run<number>`, because a lost pod
                        holds the usual name.
                    retries:
                      type: integer
                      description: The retries that this attempt has used.
                    outcome:
                      enum:
                      - Succeeded
                      - Failed
                      - TimedOut
                      - Cancelled
                      - Deleted
                      - Suspended
                      - Preempted
                      - Held
                      - Drained
                      - Disrupted
                      - Lost
                      - Stalled
                      - Withdrawn
                      - StartFailed
                      - Refused
                      type: string
                      description: Why it ended. It is set when stopping begins.
                    message:
                      type: string
                    failure:
                      type: object
                      properties:
                        rank:
                          type: integer
                        node:
                          type: string
                        reason:
                          type: string
                          description: As Kubernetes gives it, such as `OOMKilled` or `Error`.
                        exitCode:
                          type: integer
                      required:
                      - rank
                      - reason
                      description: The rank that went wrong first.
                    unconfirmed:
                      type: boolean
                      description: True while `Failed` may yet become `Lost`, since a rank's node has
                        not been heard from.
                    lostNodes:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          lastSeen:
                            type: string
                            format: date-time
                            description: Its last heartbeat. Its pods are charged up to here.
                        required:
                        - name
                        - lastSeen
                        description: A node that fell silent under an attempt. Its pods may still be running.
                    stoppingAt:
                      type: string
                      format: date-time
                    saving:
                      type: boolean
                      description: True while its pods run on for a last checkpoint, and false once that
                        wait is over.
                    committedStep:
                      type: integer
                      description: The step of the job's last checkpoint when this attempt was stopped.
                    deadline:
                      type: string
                      format: date-time
                      description: When the wait for that checkpoint ends; after it, when pods that still
                        run get killed.
                    podTimes:
                      type: array
                      items:
                        type: object
                        properties:
                          ranks:
                            type: array
                            items:
                              type: integer
                          start:
                            type: string
                            format: date-time
                          end:
                            type: string
                            format: date-time
                        required:
                        - ranks
                        description: When the pods of some ranks started and ended, as far as they have.
                      description: Set while it stops, since its pods may be gone before it is released.
                    releasedAt:
                      type: string
                      format: date-time
                      description: When the last pod was gone, finished or lost, and the job held no more
                        GPUs.
                    runs:
                      type: array
                      items:
                        type: object
                        properties:
                          start:
                            type: string
                            format: date-time
                          end:
                            type: string
                            format: date-time
                          pods:
                            type: integer
                          gpus:
                            type: number
                            minimum: 0
                            description: The GPUs of these pods together.
                        required:
                        - start
                        - end
                        - pods
                        - gpus
                        description: Pods that ran over the same span of time.
                      description: When its pods ran. Set at release, and the basis of its cost.
                    estimated:
                      type: boolean
                      description: True if a pod ended unseen, so that its times are estimates.
                  required:
                  - number
                  - team
                  - nodes
                  - gpus
                  - scheduledAt
                description: The latest attempts, oldest first.
              predecessors:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    uid:
                      type: string
                    succeeded:
                      type: boolean
                  required:
                  - name
                  - uid
                  description: The job that a name in `spec.after` has been found to mean. No later one
                    takes its place.
                description: The jobs of `spec.after` that have been found.
              hasTurn:
                type: boolean
                description: Whether it counts against its sweep's `maxParallel`, and so may ask for quota.
              kueue:
                type: object
                properties:
                  queue:
                    type: string
                    description: The LocalQueue.
                  workload:
                    type: string
                    description: The name of its Workload.
                  admission:
                    type: string
                    description: The uid and generation of the Job when Kueue let the latest attempt start.
                required:
                - queue
                description: Present if the job is Kueue's to admit.
              colony:
                type: object
                properties:
                  stage:
                    enum:
                    - Sending
                    - Following
                    - Settled
                    - Gone
                    type: string
                  namespaceUid:
                    type: string
                    description: Of the twin's namespace. It tells this colony from any that later gets
                      its name.
                  uid:
                    type: string
                    description: The twin's. It may run only once this is stored, and no other is made
                      after that.
                  attempt:
                    type: integer
                    description: The number of the twin's latest.
                  placedAt:
                    type: string
                    format: date-time
                    description: When that was placed, for as long as it holds its nodes.
                  cost:
                    type: object
                    properties:
                      history:
                        type: array
                        items:
                          type: object
                          properties:
                            number:
                              type: integer
                              description: Counts from 1 within the slice, without gaps.
                            type:
                              type: string
                              description: The event type.
                            time:
                              type: string
                              format: date-time
                            attempt:
                              type: integer
                            reason:
                              type: string
                              description: One word, for programs.
                            message:
                              type: string
                              description: A sentence, for people.
                          required:
                          - number
                          - type
                          - time
                          description: One transition.
                        description: The latest transitions. Each is published as an event after it is
                          stored here.
                      gpuHours:
                        type: number
                        minimum: 0
                      unpricedGpuHours:
                        type: number
                        minimum: 0
                        description: The part of `gpuHours` that has no price and is missing from `total`.
                      total:
                        type: number
                        minimum: 0
                        description: Absent while nothing has a price.
                      currency:
                        type: string
                      attempts:
                        type: array
                        items:
                          type: integer
                        description: The latest attempts that are counted.
                    description: What the colony charges, at its prices.
                  problem:
                    type: string
                    description: Why there is no news of the twin now.
                required:
                - namespaceUid
                description: The job's twin in its colony, as last seen. Nothing here takes room or is
                  charged at home.
              hold:
                type: object
                properties:
                  nodes:
                    type: array
                    items:
                      type: string
                    description: The node of each rank.
                  victims:
                    type: array
                    items:
                      type: object
                      properties:
                        uid:
                          type: string
                        attempt:
                          type: integer
                      required:
                      - uid
                      - attempt
                      description: Named by uid alone, because it may be in another namespace of the team.
                  expires:
                    type: string
                    format: date-time
                required:
                - nodes
                - victims
                - expires
                description: Room that is kept for this job while its victims stop.
              reservation:
                type: object
                properties:
                  since:
                    type: string
                    format: date-time
                  nodes:
                    type: array
                    items:
                      type: string
                    description: Empty while its team's cap is what it waits for.
                  due:
                    type: string
                    format: date-time
                    description: When the jobs that it waits for have ended, by their time limits, if
                      they all have one.
                required:
                - since
                - nodes
                description: Room that is set aside for this job as others end, and lent to backfill meanwhile.
              provisioning:
                type: object
                properties:
                  name:
                    type: string
                    description: Of the ProvisioningRequest, or what the placeholder pods' names begin
                      with.
                  pool:
                    type: string
                  nodes:
                    type: integer
                    description: How many. Where Kueue asked, one for each pod.
                  gpuType:
                    type: string
                  requestedAt:
                    type: string
                    format: date-time
                  state:
                    description: How a request for nodes stands.
                    enum:
                    - Requested
                    - Waiting
                    - Provisioned
                    - Expired
                    - Revoked
                    - Failed
                    type: string
                  since:
                    type: string
                    format: date-time
                    description: When it came into this state, by the autoscaler's word.
                  reason:
                    type: string
                    description: The autoscaler's, such as `ResourcePoolExhausted`.
                  message:
                    type: string
                  zone:
                    type: string
                  failures:
                    type: integer
                    description: How many requests in a row have come to nothing.
                  retryAt:
                    type: string
                    format: date-time
                    description: When the next is made, if this one came to nothing.
                required:
                - name
                - nodes
                - requestedAt
                description: The nodes that were asked of an autoscaler for its next or active attempt.
              answeredNomination:
                type: integer
                description: The number of the last nomination that was accepted or declined.
              quota:
                type: object
                properties:
                  history:
                    type: array
                    items:
                      type: object
                      properties:
                        number:
                          type: integer
                          description: Counts from 1 within the slice, without gaps.
                        type:
                          type: string
                          description: The event type.
                        time:
                          type: string
                          format: date-time
                        attempt:
                          type: integer
                        reason:
                          type: string
                          description: One word, for programs.
                        message:
                          type: string
                          description: A sentence, for people.
                      required:
                      - number
                      - type
                      - time
                      description: One transition.
                    description: The latest transitions. Each is published as an event after it is stored
                      here.
                  generation:
                    type: integer
                    description: The version of the spec that this was decided for.
                  preemptions:
                    type: integer
                    description: How often the job had been preempted by then.
                  decision:
                    enum:
                    - admitted
                    - queued
                    - rejected
                    - held
                    type: string
                  team:
                    type: string
                    description: From the namespace's quota; without one, the namespace itself.
                  message:
                    type: string
                  stops:
                    type: boolean
                    description: 'With `held`: a running attempt stops too. Otherwise only a new one waits.'
                required:
                - generation
                - preemptions
                - decision
                - team
                - message
                description: 'The quota-operator''s ticket: whether the team may run this job now.'
              preemption:
                type: object
                properties:
                  history:
                    type: array
                    items:
                      type: object
                      properties:
                        number:
                          type: integer
                          description: Counts from 1 within the slice, without gaps.
                        type:
                          type: string
                          description: The event type.
                        time:
                          type: string
                          format: date-time
                        attempt:
                          type: integer
                        reason:
                          type: string
                          description: One word, for programs.
                        message:
                          type: string
                          description: A sentence, for people.
                      required:
                      - number
                      - type
                      - time
                      description: One transition.
                    description: The latest transitions. Each is published as an event after it is stored
                      here.
                  generation:
                    type: integer
                    description: The version of the spec that this was decided for.
                  preemptions:
                    type: integer
                    description: How often the job had been preempted by then.
                  victims:
                    type: array
                    items:
                      type: object
                      properties:
                        uid:
                          type: string
                        attempt:
                          type: integer
                      required:
                      - uid
                      - attempt
                      description: Named by uid alone, because it may be in another namespace of the team.
                required:
                - generation
                - preemptions
                - victims
                description: The priority-controller's latest plan for making room for this job.
              checkpoint:
                type: object
                properties:
                  history:
                    type: array
                    items:
                      type: object
                      properties:
                        number:
                          type: integer
                          description: Counts from 1 within the slice, without gaps.
                        type:
                          type: string
                          description: The event type.
                        time:
                          type: string
                          format: date-time
                        attempt:
                          type: integer
                        reason:
                          type: string
                          description: One word, for programs.
                        message:
                          type: string
                          description: A sentence, for people.
                      required:
                      - number
                      - type
                      - time
                      description: One transition.
                    description: The latest transitions. Each is published as an event after it is stored
                      here.
                  guard:
                    type: string
                    description: The GryviaCheckpointGuard that matches the job.
                  variables:
                    type: object
                    description: Added to every pod's environment.
                    additionalProperties:
                      type: string
                  graceSeconds:
                    type: integer
                    description: The time that an attempt has for saving when it is stopped.
                  nodeLossGraceSeconds:
                    type: integer
                    description: How long a node may be silent before its attempt is lost.
                  lastCommittedStep:
                    type: integer
                    description: The step that the next attempt would resume from.
                  progress:
                    type: array
                    items:
                      type: object
                      properties:
                        attempt:
                          type: integer
                        training:
                          type: boolean
                          description: Whether more steps are to be expected.
                        listening:
                          type: boolean
                          description: Whether the trainer would save if it were asked to.
                        resumedFrom:
                          type: integer
                          description: The step of the commit that it started from, or 0.
                        beganAt:
                          type: string
                          format: date-time
                          description: When its first step began.
                        step:
                          type: integer
                          description: The latest step that it has finished.
                        stepAt:
                          type: string
                          format: date-time
                        totalSteps:
                          type: integer
                          description: The step that it is to end with, if it has said so.
                        committedStep:
                          type: integer
                          description: The step of its own latest commit.
                        committedAt:
                          type: string
                          format: date-time
                        restarts:
                          type: array
                          items:
                            type: object
                            properties:
                              lostSince:
                                type: string
                                format: date-time
                                description: The last commit of the one before or, without any, when that
                                  one's first step began.
                              beganAt:
                                type: string
                                format: date-time
                                description: When its own first step began.
                            required:
                            - lostSince
                            - beganAt
                            description: A trainer that was started again within its attempt, as a single
                              pod is after a crash.
                          description: The latest, oldest first.
                        stepSeconds:
                          type: array
                          items:
                            type: number
                          description: Each rank's recent time for a step, by rank. Only the latest attempt
                            keeps it.
                        problem:
                          type: string
                          description: Why it cannot save, in the trainer's words.
                      required:
                      - attempt
                      description: What one attempt's trainer has reported through `gryvia.checkpoint`.
                        Steps count from 1, over all attempts. Times are by the checkpoint-guard's clock.
                    description: The latest attempts that have reported, oldest first.
                  verdict:
                    type: object
                    properties:
                      attempt:
                        type: integer
                      finding:
                        description: Each is also the type of the event that announces it.
                        enum:
                        - checkpointed
                        - stalled
                        - lost
                        type: string
                      time:
                        type: string
                        format: date-time
                      message:
                        type: string
                      nodes:
                        type: array
                        items:
                          type: string
                        description: The nodes that are lost.
                    required:
                    - attempt
                    - finding
                    - time
                    - message
                    description: The latest. Only `lost` replaces another on the same attempt.
                required:
                - guard
                - variables
                - graceSeconds
                description: What the job's next attempt is given, and how its latest ones have fared.
              cost:
                type: object
                properties:
                  history:
                    type: array
                    items:
                      type: object
                      properties:
                        number:
                          type: integer
                          description: Counts from 1 within the slice, without gaps.
                        type:
                          type: string
                          description: The event type.
                        time:
                          type: string
                          format: date-time
                        attempt:
                          type: integer
                        reason:
                          type: string
                          description: One word, for programs.
                        message:
                          type: string
                          description: A sentence, for people.
                      required:
                      - number
                      - type
                      - time
                      description: One transition.
                    description: The latest transitions. Each is published as an event after it is stored
                      here.
                  gpuHours:
                    type: number
                    minimum: 0
                  unpricedGpuHours:
                    type: number
                    minimum: 0
                    description: The part of `gpuHours` that has no price and is missing from `total`.
                  total:
                    type: number
                    minimum: 0
                    description: Absent while nothing has a price.
                  currency:
                    type: string
                  attempts:
                    type: array
                    items:
                      type: integer
                    description: The latest attempts that are counted.
                description: The cost-meter's totals over the attempts that have ended.
            description: The four slices belong to their services, and everything else to the ai-operator.
        required:
        - spec
        description: A training, fine-tuning, evaluation or inference job.
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          message: a job needs a name of lower-case letters, digits and hyphens, with a letter first and
            no hyphen last
          fieldPath: .metadata.name
        - rule: size(self.metadata.name) <= 52
          message: a job's name has at most 52 characters, so that the names of its Service and pods fit;
            shorten it
          fieldPath: .metadata.name
        - rule: 'size(self.metadata.name) <= 43 || !(self.spec.?workloadKind.orValue(self.spec.type ==
            ''inference'' ? ''statefulset'' : ''job'') == ''statefulset'')'
          message: the name of a job that runs as a StatefulSet has at most 43 characters, so that its
            pods' labels fit; shorten it
          fieldPath: .metadata.name
        - rule: '!has(self.spec.roles) || self.spec.roles.all(role, size(self.metadata.name) + size(role.name)
            + size(string(role.?replicas.orValue(1) - 1)) + 2 <= 63)'
          message: a pod's host name, <job>-<role>-<index>, has at most 63 characters; shorten the job's
            name or the role's
          fieldPath: .metadata.name
        - rule: 'self.spec == oldSelf.spec || oldSelf.?status.?attempts.orValue([]).size() == 0 && !oldSelf.?status.?colony.hasValue()
            || (has(self.spec.type) ? has(oldSelf.spec.type) && self.spec.type == oldSelf.spec.type :
            !has(oldSelf.spec.type)) && (has(self.spec.gpus) ? has(oldSelf.spec.gpus) && self.spec.gpus
            == oldSelf.spec.gpus : !has(oldSelf.spec.gpus)) && (has(self.spec.image) ? has(oldSelf.spec.image)
            && self.spec.image == oldSelf.spec.image : !has(oldSelf.spec.image)) && (has(self.spec.gpuType)
            ? has(oldSelf.spec.gpuType) && self.spec.gpuType == oldSelf.spec.gpuType : !has(oldSelf.spec.gpuType))
            && (has(self.spec.gpuTypes) ? has(oldSelf.spec.gpuTypes) && self.spec.gpuTypes == oldSelf.spec.gpuTypes
            : !has(oldSelf.spec.gpuTypes)) && (has(self.spec.gpuShare) ? has(oldSelf.spec.gpuShare) &&
            self.spec.gpuShare == oldSelf.spec.gpuShare : !has(oldSelf.spec.gpuShare)) && (has(self.spec.migProfile)
            ? has(oldSelf.spec.migProfile) && self.spec.migProfile == oldSelf.spec.migProfile : !has(oldSelf.spec.migProfile))
            && (has(self.spec.topology) ? has(oldSelf.spec.topology) && self.spec.topology == oldSelf.spec.topology
            : !has(oldSelf.spec.topology)) && (has(self.spec.model) ? has(oldSelf.spec.model) && self.spec.model
            == oldSelf.spec.model : !has(oldSelf.spec.model)) && (has(self.spec.network) ? has(oldSelf.spec.network)
            && self.spec.network == oldSelf.spec.network : !has(oldSelf.spec.network)) && (has(self.spec.distributed)
            ? has(oldSelf.spec.distributed) && self.spec.distributed == oldSelf.spec.distributed : !has(oldSelf.spec.distributed))
            && (has(self.spec.roles) ? has(oldSelf.spec.roles) && self.spec.roles == oldSelf.spec.roles
            : !has(oldSelf.spec.roles)) && (has(self.spec.kubeflow) ? has(oldSelf.spec.kubeflow) && self.spec.kubeflow
            == oldSelf.spec.kubeflow : !has(oldSelf.spec.kubeflow)) && (has(self.spec.command) ? has(oldSelf.spec.command)
            && self.spec.command == oldSelf.spec.command : !has(oldSelf.spec.command)) && (has(self.spec.args)
            ? has(oldSelf.spec.args) && self.spec.args == oldSelf.spec.args : !has(oldSelf.spec.args))
            && (has(self.spec.env) ? has(oldSelf.spec.env) && self.spec.env == oldSelf.spec.env : !has(oldSelf.spec.env))
            && (has(self.spec.workingDir) ? has(oldSelf.spec.workingDir) && self.spec.workingDir == oldSelf.spec.workingDir
            : !has(oldSelf.spec.workingDir)) && (has(self.spec.workdirFrom) ? has(oldSelf.spec.workdirFrom)
            && self.spec.workdirFrom == oldSelf.spec.workdirFrom : !has(oldSelf.spec.workdirFrom)) &&
            (has(self.spec.imagePullPolicy) ? has(oldSelf.spec.imagePullPolicy) && self.spec.imagePullPolicy
            == oldSelf.spec.imagePullPolicy : !has(oldSelf.spec.imagePullPolicy)) && (has(self.spec.imagePullSecrets)
            ? has(oldSelf.spec.imagePullSecrets) && self.spec.imagePullSecrets == oldSelf.spec.imagePullSecrets
            : !has(oldSelf.spec.imagePullSecrets)) && (has(self.spec.serviceAccountName) ? has(oldSelf.spec.serviceAccountName)
            && self.spec.serviceAccountName == oldSelf.spec.serviceAccountName : !has(oldSelf.spec.serviceAccountName))
            && (has(self.spec.securityContext) ? has(oldSelf.spec.securityContext) && self.spec.securityContext
            == oldSelf.spec.securityContext : !has(oldSelf.spec.securityContext)) && (has(self.spec.podAnnotations)
            ? has(oldSelf.spec.podAnnotations) && self.spec.podAnnotations == oldSelf.spec.podAnnotations
            : !has(oldSelf.spec.podAnnotations)) && (has(self.spec.resources) ? has(oldSelf.spec.resources)
            && self.spec.resources == oldSelf.spec.resources : !has(oldSelf.spec.resources)) && (has(self.spec.ports)
            ? has(oldSelf.spec.ports) && self.spec.ports == oldSelf.spec.ports : !has(oldSelf.spec.ports))
            && (has(self.spec.readinessProbe) ? has(oldSelf.spec.readinessProbe) && self.spec.readinessProbe
            == oldSelf.spec.readinessProbe : !has(oldSelf.spec.readinessProbe)) && (has(self.spec.headlessService)
            ? has(oldSelf.spec.headlessService) && self.spec.headlessService == oldSelf.spec.headlessService
            : !has(oldSelf.spec.headlessService)) && (has(self.spec.storage) ? has(oldSelf.spec.storage)
            && self.spec.storage == oldSelf.spec.storage : !has(oldSelf.spec.storage)) && (has(self.spec.storageRequest)
            ? has(oldSelf.spec.storageRequest) && self.spec.storageRequest == oldSelf.spec.storageRequest
            : !has(oldSelf.spec.storageRequest)) && (has(self.spec.storageAccessMode) ? has(oldSelf.spec.storageAccessMode)
            && self.spec.storageAccessMode == oldSelf.spec.storageAccessMode : !has(oldSelf.spec.storageAccessMode))
            && (has(self.spec.storageClaim) ? has(oldSelf.spec.storageClaim) && self.spec.storageClaim
            == oldSelf.spec.storageClaim : !has(oldSelf.spec.storageClaim)) && (has(self.spec.resumeFrom)
            ? has(oldSelf.spec.resumeFrom) && self.spec.resumeFrom == oldSelf.spec.resumeFrom : !has(oldSelf.spec.resumeFrom))
            && (has(self.spec.volumes) ? has(oldSelf.spec.volumes) && self.spec.volumes == oldSelf.spec.volumes
            : !has(oldSelf.spec.volumes)) && (has(self.spec.volumeMounts) ? has(oldSelf.spec.volumeMounts)
            && self.spec.volumeMounts == oldSelf.spec.volumeMounts : !has(oldSelf.spec.volumeMounts))
            && (has(self.spec.nodeSelector) ? has(oldSelf.spec.nodeSelector) && self.spec.nodeSelector
            == oldSelf.spec.nodeSelector : !has(oldSelf.spec.nodeSelector)) && (has(self.spec.tolerations)
            ? has(oldSelf.spec.tolerations) && self.spec.tolerations == oldSelf.spec.tolerations : !has(oldSelf.spec.tolerations))
            && (has(self.spec.affinity) ? has(oldSelf.spec.affinity) && self.spec.affinity == oldSelf.spec.affinity
            : !has(oldSelf.spec.affinity)) && (has(self.spec.colony) ? has(oldSelf.spec.colony) && self.spec.colony
            == oldSelf.spec.colony : !has(oldSelf.spec.colony)) && (has(self.spec.after) ? has(oldSelf.spec.after)
            && self.spec.after == oldSelf.spec.after : !has(oldSelf.spec.after)) && (has(self.spec.sweep)
            ? has(oldSelf.spec.sweep) && self.spec.sweep == oldSelf.spec.sweep : !has(oldSelf.spec.sweep))
            && (has(self.spec.queueName) ? has(oldSelf.spec.queueName) && self.spec.queueName == oldSelf.spec.queueName
            : !has(oldSelf.spec.queueName)) && (has(self.spec.priorityClassName) ? has(oldSelf.spec.priorityClassName)
            && self.spec.priorityClassName == oldSelf.spec.priorityClassName : !has(oldSelf.spec.priorityClassName))
            && (has(self.spec.succeedsWhen) ? has(oldSelf.spec.succeedsWhen) && self.spec.succeedsWhen
            == oldSelf.spec.succeedsWhen : !has(oldSelf.spec.succeedsWhen)) && (has(self.spec.cleanPodPolicy)
            ? has(oldSelf.spec.cleanPodPolicy) && self.spec.cleanPodPolicy == oldSelf.spec.cleanPodPolicy
            : !has(oldSelf.spec.cleanPodPolicy)) && (has(self.spec.ttlSecondsAfterFinished) ? has(oldSelf.spec.ttlSecondsAfterFinished)
            && self.spec.ttlSecondsAfterFinished == oldSelf.spec.ttlSecondsAfterFinished : !has(oldSelf.spec.ttlSecondsAfterFinished))
            && (has(self.spec.retryLimit) ? has(oldSelf.spec.retryLimit) && self.spec.retryLimit == oldSelf.spec.retryLimit
            : !has(oldSelf.spec.retryLimit)) && (has(self.spec.timeout) ? has(oldSelf.spec.timeout) &&
            self.spec.timeout == oldSelf.spec.timeout : !has(oldSelf.spec.timeout)) && (has(self.spec.workloadKind)
            ? has(oldSelf.spec.workloadKind) && self.spec.workloadKind == oldSelf.spec.workloadKind :
            !has(oldSelf.spec.workloadKind))'
          message: this job has started, so only priority and suspend can change, and storageRetain; use
            gryvia rerun, or submit the new spec under another name
          fieldPath: .spec
        - rule: has(self.spec.colony) == has(oldSelf.spec.colony)
          message: a stored job cannot move to a colony, or back; submit it again
          fieldPath: .spec.colony
        - rule: '!(oldSelf.?status.?phase.orValue('''') in [''Succeeded'', ''Failed'', ''Cancelled'',
            ''Rejected'']) || has(self.status) && (has(self.status.phase) ? has(oldSelf.status.phase)
            && self.status.phase == oldSelf.status.phase : !has(oldSelf.status.phase))'
          message: a final phase cannot change
          fieldPath: .status.phase
