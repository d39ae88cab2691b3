# An autoscaling Ray cluster on AWS. Read docs/how-to/cluster.md first, and fill in the two REPLACE values.
# Run `ray up cluster.yaml` from this folder: Ray looks for the files under `file_mounts` in the working
# folder. Results go to the bucket that deploy/aws-setup.sh makes, so no node holds anything of value.
cluster_name: cct-sweep
auth_mode: token
max_workers: 16
upscaling_speed: 1.0
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a # traffic between zones is charged for
  cache_stopped_nodes: false # a stopped node still costs for its disk

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # its cores are the driver's
    node_config:
      InstanceType: m7i.xlarge
      # Without a profile of our own, Ray gives the head full access to EC2 and S3.
      IamInstanceProfile: { Name: cct-sweep-head }
      <<: &every_node
        ImageId: ami-REPLACE # Ubuntu 24.04, x86-64
        # Without a group of our own, Ray makes one that opens SSH to the world.
        SecurityGroupIds: [sg-REPLACE]
        MetadataOptions: { HttpTokens: required }
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: { VolumeSize: 40, VolumeType: gp3, Encrypted: true }
  spot_worker:
    min_workers: 0
    max_workers: 16 # 256 spot vCPUs; a new account's quota is 5, too few for even one worker
    resources: {} # Ray looks them up
    node_config:
      InstanceType: c7i.4xlarge # one type only: the last bits of a result can depend on the CPU
      InstanceMarketOptions: { MarketType: spot }
      # Workers write their own files. This role reaches the results' prefix, and nothing else.
      IamInstanceProfile: { Name: cct-sweep-worker }
      <<: *every_node

# Not the whole folder, because Ray would read all of .venv and results to hash them.
file_mounts:
  ~/cct-sweep/cct: cct
  ~/cct-sweep/sweep: sweep
  ~/cct-sweep/pyproject.toml: pyproject.toml
  ~/cct-sweep/README.md: README.md
rsync_exclude: [__pycache__]

# A worker that starts after a library's next release must still get the head's version.
cluster_synced_files: [~/head-versions.txt]

setup_commands:
  - cloud-init status --wait || true
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=300 install --yes python3-venv
  - python3 -m venv ~/venv
  - grep -q venv/bin ~/.bashrc || echo 'export PATH="$HOME/venv/bin:$PATH"' >> ~/.bashrc
  # The bucket's region. Each node takes its credentials from its own role.
  - grep -q AWS_REGION ~/.bashrc || echo 'export AWS_REGION=us-west-2' >> ~/.bashrc

head_setup_commands:
  - pip install --editable ~/cct-sweep boto3
  - pip freeze --exclude-editable > ~/head-versions.txt

worker_setup_commands:
  - pip install --editable ~/cct-sweep --constraint ~/head-versions.txt

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
