apiVersion: batch/v1
kind: Job
metadata:
  name: cd-0123abcd-17c132-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  namespace: default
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
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
      labels:
        app.kubernetes.io/managed-by: crossdock
        crossdock/site: cd-0123abcd-17c132
        crossdock/attempt: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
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
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
      - name: task
        image: python:3.12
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
        - name: CROSSDOCK_TOKEN_FILE
          value: /crossdock/token/token
        - name: CROSSDOCK_WORK
          value: /crossdock/scratch/work
        - name: CROSSDOCK_CACHE
          value: /crossdock/cache/user-1000
        - name: CROSSDOCK_IMAGE
          value: python:3.12
        - name: CROSSDOCK_PREAMBLE
          value: |-
            Kubernetes Job cd-0123abcd-17c132-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa in namespace default
            Image python:3.12 with 0.01 CPU
        - name: NVIDIA_VISIBLE_DEVICES
          value: void
        - name: CUDA_VISIBLE_DEVICES
          value: ''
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
            cpu: 10m
          limits: {}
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
      volumes:
      - name: crossdock-token
        secret:
          secretName: cd-0123abcd-17c132-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
          defaultMode: 292
      - name: crossdock-scratch
        emptyDir: {}
      - name: crossdock-home
        emptyDir: {}
      - name: crossdock-shm
        emptyDir:
          medium: Memory
          sizeLimit: 2Gi
      - name: crossdock-cache
        emptyDir: {}
