# A study as a KubeRay job, for operator 1.5.1 or later. Read docs/how-to/cluster.md first.
# Put the image that you built from the Dockerfile in place of YOUR_IMAGE, and a bucket in place of YOUR_BUCKET.
apiVersion: ray.io/v1
kind: RayJob
metadata: { name: nydick }
spec:
  # Give each study a prefix of its own.
  entrypoint: sweep run nydick --ray auto --out s3://YOUR_BUCKET/results/nydick
  backoffLimit: 3 # each retry starts a new cluster, and resumes; by default a lost head fails the job
  shutdownAfterJobFinishes: true # or the cluster stays up
  rayClusterSpec:
    rayVersion: "2.61.0" # the image's
    authOptions: { mode: token }
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: { num-cpus: "0" } # its cores are the driver's
      template:
        spec:
          securityContext: { runAsNonRoot: true }
          containers:
            - name: head
              image: YOUR_IMAGE
              envFrom: [{ secretRef: { name: cct-sweep-bucket } }]
              resources: { limits: { cpu: 4, memory: 8Gi } }
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            securityContext: { runAsNonRoot: true }
            containers:
              - name: worker
                image: YOUR_IMAGE
                # Workers write their own files, and the driver never sends them credentials.
                envFrom: [{ secretRef: { name: cct-sweep-bucket } }]
                resources: { limits: { cpu: 8, memory: 16Gi } }
