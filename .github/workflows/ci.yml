name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      # Debian 12 packages most of the servers that the tests run.
      image: golang:1.26-bookworm
      # Some tests mount a small filesystem.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Add a user who may use sudo
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends sudo bzip2 chromium-sandbox
          useradd --create-home contributor
          echo 'contributor ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/contributor
          chown -R contributor .
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Run every check, as a contributor would
        run: runuser -u contributor -- env -u CONDARC -u MAMBA_ROOT_PREFIX SUDO=sudo .ci/run
