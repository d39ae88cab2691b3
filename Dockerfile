# The image for deploy/rayjob.yaml. Read docs/how-to/cluster.md first.
FROM python:3.11-slim

# KubeRay probes its pods with wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY cct /src/cct
COPY sweep /src/sweep
# Ray's version is also `rayVersion` in deploy/rayjob.yaml.
RUN pip install --no-cache-dir /src "ray[default]==2.61.0"

# The simulator is compiled into this user's home. The number lets Kubernetes see that it is not root.
RUN useradd --create-home --uid 1000 sweep
USER 1000
WORKDIR /home/sweep
ENV HOME=/home/sweep RAY_USAGE_STATS_ENABLED=0
# A head asks cloud metadata services where it runs, unless it finds this file in its home.
RUN echo '{}' >ray_bootstrap_config.yaml
