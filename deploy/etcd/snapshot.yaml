# Saves a Shoot's etcd to the claim `backup`. Apply it on the Seed, in the Shoot's namespace there.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: backup
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 4Gi
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: snapshot
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [etcd, snapshot] }
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: { matchLabels: { app.kubernetes.io/name: snapshot } } }]
      ports: [{ port: 2379 }]
  egress:
    - to: [{ podSelector: { matchLabels: { app.kubernetes.io/name: etcd } } }]
      ports: [{ port: 2379 }]
---
apiVersion: v1
kind: Pod
metadata:
  name: snapshot
  labels:
    app.kubernetes.io/name: snapshot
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
        - --cacert=/etc/troupe/ca.crt
        - --cert=/etc/troupe/client.crt
        - --key=/etc/troupe/client.key
        - snapshot
        - save
        - /backup/snapshot.db
      env:
        - name: ETCDCTL_ENDPOINTS
          valueFrom: { configMapKeyRef: { name: record, key: etcd-url } }
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: secrets, mountPath: /etc/troupe }
        - { name: backup, mountPath: /backup }
  volumes:
    - name: secrets
      secret:
        secretName: kube-apiserver
        items:
          - { key: etcd-ca.crt, path: ca.crt }
          - { key: etcd-client.crt, path: client.crt }
          - { key: etcd-client.key, path: client.key }
    - name: backup
      persistentVolumeClaim: { claimName: backup }
