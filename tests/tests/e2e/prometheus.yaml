apiVersion: v1
kind: Pod
metadata:
  name: prometheus
spec:
  containers:
    - name: prometheus
      image: prom/prometheus:v2.42.0
      args: [--config.file=/config/prometheus.yml, --storage.tsdb.path=/data]
      readinessProbe:
        httpGet: {path: /-/ready, port: 9090}
        periodSeconds: 1
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: data, mountPath: /data}
  volumes:
    - {name: config, configMap: {name: prometheus}}
    - {name: data, emptyDir: {}}
