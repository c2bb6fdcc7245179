apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: poolscope-history
  labels: {app.kubernetes.io/name: poolscope}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    # Room for the default --storage.retention.size, and for a damaged file that is set aside.
    requests: {storage: 3Gi}
