# Three nodes with TLS and keys. docs/deploy.md says how to make the image and
# the two Secrets, picket-auth and picket-tls.
apiVersion: v1
kind: Service
metadata:
  name: picket-peers
spec:
  clusterIP: None
  # No node is ready until the nodes have found each other.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: picket}
  ports:
    - {name: https, port: 7400}
---
apiVersion: v1
kind: Service
metadata:
  name: picket
spec:
  selector: {app.kubernetes.io/name: picket}
  ports:
    - {name: https, port: 7400}
    # - {name: redis, port: 6379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: picket
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: picket}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: picket
spec:
  serviceName: picket-peers
  replicas: 3
  # A cluster forms only once every peer has answered.
  podManagementPolicy: Parallel
  # With Parallel, a RollingUpdate deletes a pod even while another is down, and
  # ignores the disruption budget. Use rollout.sh, which obeys the budget.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app.kubernetes.io/name: picket}
  template:
    metadata:
      labels: {app.kubernetes.io/name: picket}
    spec:
      automountServiceAccountToken: false
      # The Service named picket would set PICKET_ variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: picket}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: picket}
      containers:
        - name: picket
          image: picket:local
          args: [serve]
          env:
            - name: PICKET_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: PICKET_PEERS
              value: picket-0=picket-0.picket-peers:7400,picket-1=picket-1.picket-peers:7400,picket-2=picket-2.picket-peers:7400
            - {name: PICKET_LISTEN, value: "0.0.0.0:7400"}
            # For the Redis protocol, uncomment this and the picket Service's port.
            # - {name: PICKET_REDIS_LISTEN, value: "0.0.0.0:6379"}
            - {name: PICKET_DATA_DIR, value: /data/picket}
            - {name: PICKET_KEYS_FILE, value: /etc/picket/auth/keys.json}
            - {name: PICKET_CLUSTER_SECRET_FILE, value: /etc/picket/auth/cluster.secret}
            - {name: PICKET_TLS_CERT, value: /etc/picket/tls/tls.crt}
            - {name: PICKET_TLS_KEY, value: /etc/picket/tls/tls.key}
            - {name: PICKET_CA_FILE, value: /etc/picket/tls/ca.crt}
          ports:
            - {name: https, containerPort: 7400}
          # Liveness never depends on a quorum: a restart cannot bring one back.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          # No CPU limit: a throttled leader misses heartbeats, and is replaced.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole Secrets, never a subPath, so that changes reach the running node.
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: auth, mountPath: /etc/picket/auth, readOnly: true}
            - {name: tls, mountPath: /etc/picket/tls, readOnly: true}
      volumes:
        - name: auth
          secret: {secretName: picket-auth}
        - name: tls
          secret: {secretName: picket-tls}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
