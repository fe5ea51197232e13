apiVersion: batch/v1
kind: Job
metadata:
  name: cd-0123abcd-17c132-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  namespace: ml-research
  labels:
    app.kubernetes.io/managed-by: crossdock
    crossdock/site: cd-0123abcd-17c132
    crossdock/attempt: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    crossdock/task: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
    crossdock/team: research
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      annotations: {}
      labels:
        cost-centre: '42'
        crossdock/attempt: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
        app.kubernetes.io/managed-by: crossdock
        crossdock/site: cd-0123abcd-17c132
        crossdock/task: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
        crossdock/team: research
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 135
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
        runAsUser: 2000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      activeDeadlineSeconds: 9000
      serviceAccountName: trainer
      runtimeClassName: nvidia
      nodeSelector:
        pool: gpu
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
        effect: NoSchedule
      - key: spot
        operator: Exists
      imagePullSecrets:
      - name: registry
      containers:
      - name: task
        image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
        command:
        - python3
        - -c
        - |
          import os
          print(1)
        env:
        - name: HOME
          value: /crossdock/home
        - name: USER
          value: crossdock
        - name: HTTPS_PROXY
          valueFrom:
            secretKeyRef:
              name: proxy
              key: url
        - name: PRICE
          value: $$(5)
        - name: CROSSDOCK_TOKEN_FILE
          value: /crossdock/token/token
        - name: CROSSDOCK_WORK
          value: /crossdock/scratch/work
        - name: CROSSDOCK_CACHE
          value: /crossdock/cache/user-2000
        - name: CROSSDOCK_IMAGE
          value: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
        - name: CROSSDOCK_PREAMBLE
          value: |-
            Kubernetes Job cd-0123abcd-17c132-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa in namespace ml-research
            Image pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime with 0.5 GPU, 2 CPU, 6Gi of memory (as 2 nvidia.com/gpu.shared)
        - name: CROSSDOCK_CA_FILE
          value: /crossdock/ca/ca.crt
        - name: CROSSDOCK_NODE
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: CROSSDOCK_NODE_ADDRESS
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        resources:
          requests:
            cpu: 2000m
            memory: 6Gi
          limits:
            memory: 6Gi
            nvidia.com/gpu.shared: '2'
            cpu: '4'
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: crossdock-token
          mountPath: /crossdock/token
          readOnly: true
        - name: crossdock-scratch
          mountPath: /crossdock/scratch
        - name: crossdock-home
          mountPath: /crossdock/home
        - name: crossdock-shm
          mountPath: /dev/shm
        - name: crossdock-cache
          mountPath: /crossdock/cache
          subPath: research
        - name: crossdock-ca
          mountPath: /crossdock/ca
          readOnly: true
        - name: data
          mountPath: /data
          readOnly: true
      - name: exporter
        image: registry.example.org/exporter:2
      volumes:
      - name: crossdock-token
        secret:
          secretName: cd-0123abcd-17c132-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
          defaultMode: 292
      - name: crossdock-scratch
        emptyDir:
          sizeLimit: 100Gi
      - name: crossdock-home
        emptyDir: {}
      - name: crossdock-shm
        emptyDir:
          medium: Memory
          sizeLimit: 1Gi
      - name: crossdock-cache
        persistentVolumeClaim:
          claimName: cache
      - name: crossdock-ca
        secret:
          secretName: gateway-ca
          items:
          - key: ca.crt
            path: ca.crt
      - name: data
        persistentVolumeClaim:
          claimName: datasets
      priorityClassName: batch
