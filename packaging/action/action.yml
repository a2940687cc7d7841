name: pmucheck-lab
description: Installs the lab, which runs programs on modelled PMUs, and keeps its cache
inputs:
  repository:
    description: The repository whose release has the lab
    required: true
  tag:
    description: That release's tag
    required: true
runs:
  using: composite
  steps:
    - uses: actions/cache@v4
      with:
        path: ~/.cache/pmucheck
        key: pmucheck-${{ inputs.tag }}-${{ github.job }}
    - shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        REPOSITORY: ${{ inputs.repository }}
        TAG: ${{ inputs.tag }}
      run: |
        # The lab fetches QEMU and its kernels from Debian, whatever the runner's distribution.
        sudo apt-get update
        sudo apt-get install --yes debian-archive-keyring
        mkdir "$RUNNER_TEMP/pmucheck-lab"
        gh release download "$TAG" --repo "$REPOSITORY" --pattern 'pmucheck-lab-*.tar.gz' --output - |
          tar -xz --strip-components 1 -C "$RUNNER_TEMP/pmucheck-lab"
        echo "$RUNNER_TEMP/pmucheck-lab/bin" >> "$GITHUB_PATH"
        echo PMUCHECK_MIRROR=https://deb.debian.org/debian >> "$GITHUB_ENV"
