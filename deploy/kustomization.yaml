# kubectl apply --kustomize deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes/replicas.yaml, kubernetes/router.yaml]
configMapGenerator:
  - name: pagoda-router
    files: [router.sh]
images:
  - name: pagoda
    newName: pagoda # where you have pushed the image that the Dockerfile builds
