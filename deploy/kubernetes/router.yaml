# The one address that clients use.
apiVersion: v1
kind: Service
metadata:
  name: pagoda
spec:
  selector: { app: pagoda-router }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pagoda-router
spec:
  replicas: 1 # it remembers which replica has which prefix
  selector:
    matchLabels: { app: pagoda-router }
  template:
    metadata:
      labels: { app: pagoda-router }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 999 }
      containers:
        - name: router
          image: python:3.12-slim
          command: [sh, -ec]
          args:
            - >-
              python -m venv /tmp/smg && . /tmp/smg/bin/activate && pip install --no-cache-dir smg==1.13.0 &&
              exec sh /router/router.sh /keys/keys --host 0.0.0.0
              --worker-urls http://pagoda-0.pagoda-replicas:8000 http://pagoda-1.pagoda-replicas:8000
          ports: [{ name: http, containerPort: 8080 }]
          volumeMounts:
            - { name: script, mountPath: /router }
            - { name: keys, mountPath: /keys, readOnly: true }
          startupProbe:
            httpGet: { path: /liveness, port: http }
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readiness, port: http }
          livenessProbe:
            httpGet: { path: /liveness, port: http }
      volumes:
        - name: script
          configMap: { name: pagoda-router }
        - name: keys
          secret:
            secretName: pagoda
            items: [{ key: keys, path: keys }]
