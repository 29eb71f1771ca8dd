# Two daemons, each with its own volume for models and usage. See docs/install.md for the secret.
apiVersion: v1
kind: Service
metadata:
  name: pagoda-replicas
spec:
  clusterIP: None
  selector: { app: pagoda }
  ports: [{ name: http, port: 8000 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pagoda
spec:
  serviceName: pagoda-replicas
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: pagoda }
  template:
    metadata:
      labels: { app: pagoda }
    spec:
      # A service called pagoda would otherwise set PAGODA_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext: { runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch }
      initContainers:
        # Every replica starts from the same users, so a key works on all of them.
        - name: users
          image: pagoda
          imagePullPolicy: IfNotPresent
          command: [sh, -ec, "test -e /data/users/users.db || install -D -m 600 /seed/users.db /data/users/users.db"]
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: seed, mountPath: /seed, readOnly: true }
      containers:
        - name: pagoda
          image: pagoda
          imagePullPolicy: IfNotPresent
          args: [serve, HuggingFaceTB/SmolLM2-135M-Instruct, --data-dir, /data/users, --log-format, json]
          env: [{ name: HF_HOME, value: /data/models }]
          ports: [{ name: http, containerPort: 8000 }]
          # The threads and the pool follow these limits.
          resources:
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: data, mountPath: /data }]
          # The first start downloads the model.
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 20
            timeoutSeconds: 5
      volumes:
        - name: seed
          secret:
            secretName: pagoda
            items: [{ key: users.db, path: users.db }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
