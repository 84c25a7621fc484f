# The image holds /usr/local/bin/lameduck and /server, which listens on 8080.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: web
          image: web
          command:
            - lameduck
            - --grace=30s
            - --health-listen=:8081
            - --ready-check=tcp:8080
            - --pre-stop-delay=5s
            - --drain
            - --report=/dev/termination-log
            - --
            - /server
          ports:
            - containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: 8081
            periodSeconds: 2
            failureThreshold: 1
          livenessProbe:
            httpGet:
              path: /livez
              port: 8081
