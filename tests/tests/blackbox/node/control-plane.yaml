# A control plane as one would write it for real containers. The test adds the Secret `pki`.
apiVersion: v1
kind: Service
metadata: { name: etcd }
spec:
  clusterIP: None
  selector: { app: etcd }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: etcd }
spec:
  serviceName: etcd
  selector: { matchLabels: { app: etcd } }
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
  template:
    metadata: { labels: { app: etcd } }
    spec:
      volumes:
        - { name: pki, secret: { secretName: pki } }
      containers:
        - name: etcd
          image: registry.k8s.io/etcd:3.6.5-0
          command:
            - etcd
            - --name=$(POD)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://$(POD).etcd:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --cert-file=/pki/tls.crt
            - --key-file=/pki/tls.key
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
          volumeMounts:
            - { name: data, mountPath: /var/lib/etcd }
            - { name: pki, mountPath: /pki }
          readinessProbe: { httpGet: { port: 2381, path: /readyz }, periodSeconds: 1, timeoutSeconds: 30 }
---
apiVersion: v1
kind: Service
metadata: { name: api }
spec:
  type: LoadBalancer
  selector: { app: api }
  ports: [{ port: 8443, targetPort: https }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: api }
spec:
  selector: { matchLabels: { app: api } }
  template:
    metadata: { labels: { app: api } }
    spec:
      terminationGracePeriodSeconds: 1
      volumes:
        - { name: pki, projected: { sources: [{ secret: { name: pki } }] } }
      containers:
        - name: api
          image: registry.k8s.io/kube-apiserver:v1.33.4
          command: [kube-apiserver]
          args:
            - --etcd-servers=https://etcd:2379
            - --etcd-cafile=/etc/pki/tls.crt
            - --tls-cert-file=/etc/pki/tls.crt
            - --tls-private-key-file=/etc/pki/tls.key
            - --token-auth-file=/etc/pki/tokens.csv
            - --authorization-mode=RBAC
            - --endpoint-reconciler-type=none
            - --service-account-issuer=https://api
            - --service-account-key-file=/etc/pki/tls.crt
            - --service-account-signing-key-file=/etc/pki/tls.key
          ports: [{ name: https, containerPort: 6443 }]
          volumeMounts:
            - { name: pki, mountPath: /etc/pki }
          startupProbe:
            httpGet: { scheme: HTTPS, port: https, path: /readyz }
            periodSeconds: 1
            timeoutSeconds: 30
            failureThreshold: 120
