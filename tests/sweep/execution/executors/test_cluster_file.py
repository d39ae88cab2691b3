"""The cluster recipes, checked offline. Ray's validator skips `provider`, `node_config` and commands."""

import json
import os
import re
import shlex
import subprocess
import tomllib

import pytest

from tests.studies import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
yaml = pytest.importorskip("yaml")
launcher = pytest.importorskip("ray.autoscaler._private.util")
start = pytest.importorskip("ray.scripts.scripts").start

DEPLOY = ROOT / "deploy"
MANUAL = ROOT / "docs/how-to/cluster.md"
RECIPES = [ROOT / "cluster.yaml", ROOT / "Dockerfile", *DEPLOY.iterdir()]
# Fields of EC2's RunInstances, to which Ray passes `node_config` unread.
EC2_FIELDS = {
    "BlockDeviceMappings": {"DeviceName": {}, "Ebs": {"Encrypted": {}, "VolumeSize": {}, "VolumeType": {}}},
    "IamInstanceProfile": {"Name": {}},
    "ImageId": {},
    "InstanceMarketOptions": {"MarketType": {}},
    "InstanceType": {},
    "MetadataOptions": {"HttpTokens": {}},
    "SecurityGroupIds": {},
}


@pytest.fixture
def config():
    """With Ray's defaults merged in, since it is they that are unsafe."""
    return launcher.prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


def head_and_workers(config):
    types = dict(config["available_node_types"])
    head = types.pop(config["head_node_type"])
    assert types
    return head, list(types.values())


def unknown_fields(value, known):
    if isinstance(value, list):
        return [name for item in value for name in unknown_fields(item, known)]
    if not isinstance(value, dict):
        return []
    inner = [name for key in value.keys() & known.keys() for name in unknown_fields(value[key], known[key])]
    return [*(value.keys() - known.keys()), *inner]


def start_options(commands):
    """Parsed as `ray start` would, without running it."""
    (arguments,) = (command.partition("ray start")[2] for command in commands if "ray start" in command)
    return start.make_context("start", shlex.split(arguments)).params


def test_ray_accepts_it(config):
    launcher.validate_config(config)


def test_fields_that_ray_does_not_check(config):
    provider = config["provider"]
    assert provider.keys() == {"type", "region", "availability_zone", "cache_stopped_nodes"}
    assert re.fullmatch(provider["region"] + "[a-z]", provider["availability_zone"])
    for node in config["available_node_types"].values():
        assert not unknown_fields(node["node_config"], EC2_FIELDS)


def test_commands_are_valid_shell(config):
    for key in [key for key in config if key.endswith("_commands")]:
        for command in config[key]:
            subprocess.run(["bash", "-n", "-c", f"({command})"], check=True)


def test_spot_workers_scale_from_none_under_a_lasting_head(config):
    head, workers = head_and_workers(config)
    assert "InstanceMarketOptions" not in head["node_config"]
    assert head["resources"] == {"CPU": 0}
    assert start_options(config["head_start_ray_commands"])["autoscaling_config"]
    for worker in workers:
        assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
        assert 0 == worker["min_workers"] < worker["max_workers"] <= config["max_workers"]
    assert start_options(config["worker_start_ray_commands"])["address"] == "$RAY_HEAD_IP:6379"


def test_access_is_closed(config):
    head, workers = head_and_workers(config)
    assert config["auth_mode"] == "token"
    assert start_options(config["head_start_ray_commands"])["dashboard_host"] == "127.0.0.1"
    assert head["node_config"]["IamInstanceProfile"]  # or Ray grants all of EC2 and S3
    for node in [head, *workers]:
        assert node["node_config"]["SecurityGroupIds"]  # or Ray opens SSH to the world
    for text in (str(config), *(path.read_text("utf-8") for path in (MANUAL, *RECIPES))):
        assert "0.0.0.0" not in text


def test_every_node_installs_this_checkout_with_the_heads_libraries(config):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = ["pyproject.toml", project["project"]["readme"], *packages]
    assert config["file_mounts"] == {f"~/cct-sweep/{name}": name for name in needed}
    head, worker = ("\n".join(config[f"{node}_setup_commands"]) for node in ("head", "worker"))
    for commands in (head, worker):
        assert "pip install --editable ~/cct-sweep" in commands
        assert ".whl" not in commands  # Ray's default is its nightly build
    (versions,) = config["cluster_synced_files"]
    assert f"> {versions}" in head
    assert f"--constraint {versions}" in worker


def test_every_node_knows_the_region_of_the_bucket(config):
    for node in ("head", "worker"):
        commands = "\n".join(config[f"{node}_setup_commands"])
        assert f"'export AWS_REGION={config['provider']['region']}' >> ~/.bashrc" in commands


def test_the_manual_links_every_recipe_and_runs_ray_where_the_mounts_are(config):
    page = MANUAL.read_text("utf-8")
    assert all(f"(../../{path.relative_to(ROOT)})" in page for path in RECIPES)
    assert set(re.findall(r"ray \S+ (\S*cluster\.yaml)", page)) == {"cluster.yaml"}
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def run_aws_setup(*arguments):
    """The stand-in for `aws` logs each call to stderr, and answers a query with the query's name."""
    stand_in = """
        PATH=
        aws() {
            printf '%s\\t' "$AWS_REGION" "${@//$'\\n'/}" >&2
            echo >&2
            while [ $# -gt 0 ]; do if [ "$1" = --query ]; then echo "<$2>"; fi; shift; done
        }
    """
    script = stand_in + (DEPLOY / "aws-setup.sh").read_text()
    return subprocess.run(["bash", "-c", script, "aws-setup", *arguments], capture_output=True, text=True)


def aws_calls(action):
    """The options of each such call that a whole setup makes."""
    lines = run_aws_setup("192.0.2.1", "YOUR_BUCKET").stderr.splitlines()
    calls = [line.split("\t")[2:-1] for line in lines]
    return [dict(zip(rest[::2], rest[1::2], strict=True)) for name, *rest in calls if name == action]


def statements(node):
    """All that the role of this node may do."""
    profile = node["node_config"]["IamInstanceProfile"]["Name"]
    assert {"--instance-profile-name": profile} in aws_calls("create-instance-profile")
    links = aws_calls("add-role-to-instance-profile")
    (role,) = (link["--role-name"] for link in links if link["--instance-profile-name"] == profile)
    policies = [
        call["--policy-document"] for call in aws_calls("put-role-policy") if call["--role-name"] == role
    ]
    return [statement for policy in policies for statement in json.loads(policy)["Statement"]]


def test_the_aws_setup_makes_what_the_cluster_names(config):
    ran, region = run_aws_setup("192.0.2.1", "YOUR_BUCKET"), config["provider"]["region"]
    assert ran.returncode == 0, ran.stderr
    ids = {"sg-REPLACE": "GroupId", "ami-REPLACE": "Parameter.Value"}
    assert set(re.findall(r"\w+-REPLACE", str(config))) == set(ids)
    assert all(f"<{query}> for {blank}" in ran.stdout for blank, query in ids.items())
    assert {line.split()[0] for line in ran.stderr.splitlines()} == {region}
    (bucket,) = aws_calls("create-bucket")
    assert bucket["--create-bucket-configuration"] == f"LocationConstraint={region}"
    assert re.findall(r"--cidr\s(\S+)", ran.stderr) == ["192.0.2.1/32"]
    for role in aws_calls("create-role"):
        (trust,) = json.loads(role["--assume-role-policy-document"])["Statement"]
        assert trust["Principal"] == {"Service": "ec2.amazonaws.com"}


def test_the_bucket_is_private_and_only_broken_uploads_expire():
    (block,) = aws_calls("put-public-access-block")
    assert re.findall(r"=(\w+)", block["--public-access-block-configuration"]) == ["true"] * 4
    (lifecycle,) = aws_calls("put-bucket-lifecycle-configuration")
    (rule,) = json.loads(lifecycle["--lifecycle-configuration"])["Rules"]
    assert rule.keys() == {"ID", "Status", "Filter", "AbortIncompleteMultipartUpload"}
    assert rule["Status"] == "Enabled"


def test_workers_reach_only_the_prefix_that_the_manual_uses(config):
    for worker in head_and_workers(config)[1]:
        objects, listing = statements(worker)
        assert objects == {
            "Effect": "Allow",
            "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"],
            "Resource": "arn:aws:s3:::YOUR_BUCKET/results/*",
        }
        assert listing == {
            "Effect": "Allow",
            "Action": ["s3:ListBucket"],
            "Resource": "arn:aws:s3:::YOUR_BUCKET",
            "Condition": {"StringLike": {"s3:prefix": "results/*"}},
        }
    (out,) = re.findall(r"ray job submit --.*?--out (\S+)", MANUAL.read_text("utf-8"), re.DOTALL)
    assert out == "s3://YOUR_BUCKET/results/my-study"


def test_the_head_may_also_scale_its_own_cluster_and_pass_only_the_workers_role(config):
    head, (worker,) = head_and_workers(config)
    own, shared = statements(head), statements(worker)
    assert all(statement in own for statement in shared)
    more = {action: each for each in own if each not in shared for action in each["Action"]}
    ec2 = {"ec2:Describe*", "ec2:RunInstances", "ec2:CreateTags", "ec2:TerminateInstances"}
    assert more.keys() == {*ec2, "iam:PassRole"}
    role = worker["node_config"]["IamInstanceProfile"]["Name"]
    assert more["iam:PassRole"]["Resource"] == f"arn:aws:iam::<Account>:role/{role}"
    for action, tag in [("ec2:RunInstances", "RequestTag"), ("ec2:TerminateInstances", "ResourceTag")]:
        assert more[action]["Condition"] == {
            "StringEquals": {f"aws:{tag}/ray-cluster-name": config["cluster_name"]}
        }


@pytest.mark.parametrize("arguments", [[], ["192.0.2.1"]])
def test_the_aws_setup_makes_nothing_without_an_address_and_a_bucket(arguments):
    ran = run_aws_setup(*arguments)
    assert ran.returncode != 0
    assert "\t" not in ran.stderr


def test_the_kubernetes_job_needs_a_token_keeps_its_results_and_resumes():
    job = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]
    cluster = job["rayClusterSpec"]
    assert job["shutdownAfterJobFinishes"]
    assert job["backoffLimit"] > 0
    assert job["entrypoint"].endswith("--out s3://YOUR_BUCKET/results/nydick")
    assert cluster["authOptions"] == {"mode": "token"}
    assert f'"ray[default]=={cluster["rayVersion"]}"' in (ROOT / "Dockerfile").read_text()
    (secret,) = re.findall(r"kubectl create secret generic (\S+)", MANUAL.read_text("utf-8"))
    for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]:
        pod = group["template"]["spec"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["containers"][0]["envFrom"] == [{"secretRef": {"name": secret}}]


def test_the_image_holds_this_checkout_and_what_kuberay_needs(config):
    text = (ROOT / "Dockerfile").read_text()
    copied = {name for names in re.findall(r"^COPY (.+) \S+$", text, re.MULTILINE) for name in names.split()}
    assert copied == set(config["file_mounts"].values())
    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert re.search(r"apt-get install .*wget", text)
    assert int(re.findall(r"^USER (.+)", text, re.MULTILINE)[-1]) > 0
    assert "://" not in text


def run_slurm_script(folder, *arguments, nodes=2, sweep_status=0, ray_starts=True):
    """Stand-ins replace Slurm, Ray and the network; scripts/slurm-trial uses the real ones."""
    (tools := folder / ".venv/bin").mkdir(parents=True)
    (tools / "sweep").write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\"\nexit {sweep_status}\n")
    (tools / "sweep").chmod(0o755)
    (tools / "activate").write_text(f"""
        PATH={shlex.quote(str(tools))}:$PATH
        python() {{ echo 192.0.2.1; }}
        scontrol() {{ echo node2; }}
        srun() {{ :; }}
        timeout() {{ {"true" if ray_starts else "false"}; }}
    """)
    script, probes = re.subn(r"\(: <>.*?\)", "timeout", (DEPLOY / "slurm.sh").read_text())
    assert probes == 1
    job = {"SLURM_JOB_NUM_NODES": str(nodes), "SLURMD_NODENAME": "node1"}
    command = ["bash", "-c", script, "slurm.sh", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | job, capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("status", [0, 1, 2])
@pytest.mark.parametrize(("nodes", "added"), [(1, []), (2, ["--ray", "192.0.2.1:6379"])])
def test_the_slurm_script_runs_the_study_and_ends_with_its_status(tmp_path, nodes, added, status):
    arguments = ["my study.toml", "--set", "test.cut=[0, 1]"]
    ran = run_slurm_script(tmp_path, *arguments, nodes=nodes, sweep_status=status)
    assert (ran.returncode, ran.stdout.splitlines()) == (status, ["run", *arguments, *added])


def test_the_slurm_script_fails_if_ray_does_not_start(tmp_path):
    ran = run_slurm_script(tmp_path, "nydick", ray_starts=False)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "head did not start" in ran.stderr


def test_the_slurm_script_needs_a_study(tmp_path):
    ran = run_slurm_script(tmp_path)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "usage" in ran.stderr


def test_the_slurm_script_stops_nothing_by_name():
    assert not re.search(r"ray stop|symmetric-run|pkill|killall", (DEPLOY / "slurm.sh").read_text())
