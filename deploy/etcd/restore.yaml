# Fills a new claim `etcd` from the snapshot in the claim `backup`. Apply it on the Seed, in the Shoot's
# namespace there, once the Shoot is hibernated and the old claim is gone. Set the size and class that you need.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: etcd
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: restore
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    fsGroup: 65532
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: etcdctl
      image: registry.k8s.io/etcd:3.5.21-0
      command:
        - etcdctl
        - snapshot
        - restore
        - /backup/snapshot.db
        - --data-dir=/var/lib/etcd/data
        - --name=etcd
        - --initial-cluster=etcd=https://127.0.0.1:2380
        - --initial-advertise-peer-urls=https://127.0.0.1:2380
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: backup, mountPath: /backup }
        - { name: data, mountPath: /var/lib/etcd }
  volumes:
    - name: backup
      persistentVolumeClaim: { claimName: backup }
    - name: data
      persistentVolumeClaim: { claimName: etcd }
