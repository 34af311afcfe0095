# CPU:  docker build -t phoenix .
# CUDA: docker build -t phoenix:cuda --build-arg TORCH_INDEX=https://pypi.org/simple .
# BASE is any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE=docker.io/library/python:3.12-slim

FROM ${BASE} AS build
# PyPI's torch brings the CUDA libraries with it, so the CUDA variant needs no other base.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
# pip reads these two, for a build from a folder of wheels.
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
COPY constraints.txt /source/
RUN python3 -m venv /opt/phoenix \
    && /opt/phoenix/bin/pip install --no-cache-dir --index-url "${TORCH_INDEX}" -c /source/constraints.txt torch
COPY pyproject.toml README.md LICENSE /source/
COPY phoenix_cli /source/phoenix_cli
# torch's C++ headers and test programs are not needed to run it.
RUN /opt/phoenix/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[jaspar,order]" \
    && rm -rf /opt/phoenix/lib/python3*/site-packages/torch/include /opt/phoenix/lib/python3*/site-packages/torch/test

FROM ${BASE}
# Nextflow calls ps inside the container.
RUN command -v ps || { apt-get update && apt-get install -y --no-install-recommends procps && rm -rf /var/lib/apt/lists/*; }
COPY --from=build /opt/phoenix /opt/phoenix
COPY test_data /opt/phoenix/test_data
ENV PATH=/opt/phoenix/bin:${PATH}
RUN install -d -m 1777 /data
WORKDIR /data
USER 1000:1000
# No ENTRYPOINT: workflow managers start a shell in the image.
CMD ["phoenix", "--help"]
