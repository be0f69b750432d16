mod applying;
mod reading;

const POOL: &str = "\
apiVersion: apps.openyurt.io/v1beta1
kind: NodePool
metadata:
  name: east
spec:
  labels:
    site: east
";
